#include "analysis/profile/coverage.h"

#include <elfutils/libdw.h>

#include "image/sweep.h"

struct survey {
	struct coverage *coverage;
	const struct profile *profile;
	/* Each instruction from `from` up to the next level's ran `count` times. */
	profile_counts_t levels;
	struct sweep sweep;
	/* By scope: how often a loop of its own went back to its first instruction. */
	uint64_t *turns;
	/* Of the last row that was counted. */
	uint64_t last_start;
	bool out_of_memory;
};

static int compare_levels(const void *left, const void *right)
{
	const struct profile_count *a = left, *b = right;
	return COMPARE(a->from, b->from);
}

/* Ranges overlap. Each raises the level at its start, and lowers it after its last instruction. */
static bool find_levels(const profile_counts_t *ranges, profile_counts_t *levels)
{
	vector_for_each(range, ranges)
		if (!vector_push(levels, (struct profile_count){range->from, 0, range->count}) ||
		    !vector_push(levels, (struct profile_count){range->to + 1, 0, -range->count}))
			return false;
	vector_sort(levels, compare_levels);

	size_t kept = 0;
	uint64_t level = 0;
	vector_for_each(change, levels) {
		level += change->count;
		kept -= kept && levels->items[kept - 1].from == change->from;
		levels->items[kept++] = (struct profile_count){change->from, 0, level};
	}
	levels->count = kept;
	return true;
}

/* The count of the busiest instruction from `start` to before `end`, or else of that at `start`. */
static uint64_t busiest(const struct survey *survey, uint64_t start, uint64_t end)
{
	const profile_counts_t *levels = &survey->levels;
	size_t i = profile_counts_seek(levels, start + 1);
	uint64_t most = i ? levels->items[i - 1].count : 0;

	for (; i < levels->count && levels->items[i].from < end; i++)
		most = MAX(most, levels->items[i].count);
	return most;
}

static bool is_within(const struct scopes *scopes, uint64_t offset, uint32_t scope)
{
	uint32_t at = scopes_at(scopes, offset);
	while (at > scope)
		at = scopes->all.items[at].parent;
	return at == scope;
}

/*
 * A caller's loop can end in a branch of an inlined copy, too. But such a loop has some code of the
 * caller's in it.
 */
static bool is_own_loop(const struct scopes *scopes, const struct profile_count *jump,
			uint32_t scope)
{
	if (scopes->all.items[scope].parent)
		for (uint64_t at = MIN(jump->from, jump->to); at < MAX(jump->from, jump->to); at++)
			if (!is_within(scopes, at, scope))
				return false;
	return is_within(scopes, jump->from, scope);
}

static bool count_turns(struct survey *survey)
{
	const struct scopes *scopes = &survey->coverage->scopes;

	survey->turns = calloc(scopes->all.count, sizeof(*survey->turns));
	if (!survey->turns)
		return false;
	vector_for_each(jump, &survey->profile->lists[PROFILE_JUMPS])
		for (uint32_t at = scopes_at(scopes, jump->to); at;
		     at = scopes->all.items[at].parent)
			if (scopes->all.items[at].entry == jump->to &&
			    is_own_loop(scopes, jump, at) &&
			    !sweep_is_call(&survey->sweep, jump->from))
				survey->turns[at] += jump->count;
	return true;
}

/* A trace that begins or ends in the loop can have more turns than runs. */
static uint64_t entries_of(const struct survey *survey, uint32_t scope)
{
	uint64_t entry = survey->coverage->scopes.all.items[scope].entry;
	uint64_t runs = busiest(survey, entry, entry);

	return runs > survey->turns[scope] ? runs - survey->turns[scope] : runs > 0;
}

static void add(struct survey *survey, struct covered item)
{
	if (item.source.file && item.source.line && !vector_push(&survey->coverage->items, item))
		survey->out_of_memory = true;
}

static int compare_files(const char *a, const char *b)
{
	return a == b ? 0 : strcmp(a, b);
}

/* Of the scopes around some code, the one that the line was written in. 0 if it is none of them. */
static uint32_t scope_of_line(const struct scopes *scopes, uint64_t offset, struct source_line line)
{
	uint32_t best = 0;

	for (uint32_t at = scopes_at(scopes, offset); at; at = scopes->all.items[at].parent) {
		struct source_line declared = scopes->all.items[at].declared;
		if (declared.file && declared.line <= line.line &&
		    declared.line > scopes->all.items[best].declared.line &&
		    !compare_files(declared.file, line.file))
			best = at;
	}
	return best;
}

static void add_branch(struct survey *survey, struct source_line source, uint64_t offset)
{
	const struct profile *profile = survey->profile;
	struct covered branch = {source, COVERED_BRANCH, busiest(survey, offset, offset),
				 .offset = offset};

	branch.ways[false] = profile_count_from(profile, PROFILE_FALLS, offset);
	branch.ways[true] = profile_count_from(profile, PROFILE_JUMPS, offset) +
			    profile_count_from(profile, PROFILE_RETURNS, offset);
	add(survey, branch);
}

/*
 * A function's last statement can have no code, as with __builtin_unreachable(). Its row then comes
 * first at the next function's address, and only its line tells whose it is.
 */
static bool trails_previous_function(const struct survey *survey, const struct line_row *row)
{
	const struct scopes *scopes = &survey->coverage->scopes;

	if (row->start < row->end || row->start == survey->last_start ||
	    scopes_function_at(scopes, row->start - 1) == scopes_function_at(scopes, row->start))
		return false;

	uint32_t before = scope_of_line(scopes, row->start - 1, row->source);
	uint32_t here = scope_of_line(scopes, row->start, row->source);
	return scopes->all.items[before].declared.line > scopes->all.items[here].declared.line;
}

/* A function's first row, if it has no code, is its opening and no part of a loop that follows. */
static uint64_t count_of_row(const struct survey *survey, const struct line_row *row,
			     uint32_t scope)
{
	const struct scope *home = &survey->coverage->scopes.all.items[scope];
	bool is_first = row->start != survey->last_start;

	return scope && is_first && row->start == row->end && row->start == home->entry &&
			       !home->parent
		       ? entries_of(survey, scope)
		       : busiest(survey, row->start, row->end);
}

static void add_row(void *context, const struct line_row *row)
{
	struct survey *survey = context;
	if (trails_previous_function(survey, row))
		return;

	uint32_t scope = scope_of_line(&survey->coverage->scopes, row->start, row->source);
	/* A row without code stands for a statement at the next instruction, or for nothing. */
	if (row->start < row->end || row->is_statement)
		add(survey,
		    (struct covered){row->source, COVERED_LINE, count_of_row(survey, row, scope),
				     .scope = scope, .is_statement = row->is_statement});
	survey->last_start = row->start;
	for (uint64_t at = row->start, branch;
	     sweep_next_branch(&survey->sweep, &at, row->end, &branch);)
		add_branch(survey, row->source, branch);
}

/* A function ran if any of it did, though the trace may have begun after its entry. */
static void note_visits(const struct survey *survey, bool *visited)
{
	const struct scopes *scopes = &survey->coverage->scopes;

	vector_for_each(range, &survey->profile->lists[PROFILE_RANGES])
		for (uint64_t at = range->from; at <= range->to && at < scopes->size; at++)
			visited[scopes_at(scopes, at)] = true;
	for (size_t i = scopes->all.count; i--;)
		visited[scopes->all.items[i].parent] |= visited[i];
}

static bool add_functions(struct survey *survey)
{
	const struct scopes *scopes = &survey->coverage->scopes;
	bool *visited = calloc(scopes->all.count, sizeof(*visited));
	if (!visited)
		return false;

	note_visits(survey, visited);
	for (size_t i = 1; i < scopes->all.count; i++) {
		const struct scope *scope = &scopes->all.items[i];
		uint64_t entries = entries_of(survey, i);
		uint64_t count = entries ? entries : visited[i];
		if (scope->name) {
			add(survey, (struct covered){scope->declared, COVERED_FUNCTION, count,
						     .name = scope->name,
						     .has_plain_name = scope->has_plain_name});
			/* genhtml 2 needs a count on that line even if it has no code. */
			add(survey, (struct covered){scope->declared, COVERED_LINE, count,
						     .is_heading = true});
		}
		/* The line of an inlined call may have no code of its own. */
		add(survey,
		    (struct covered){scope->called, COVERED_LINE, count, .scope = scope->parent});
	}
	free(visited);
	return true;
}

static int compare_functions(const struct covered *a, const struct covered *b)
{
	int order = strcmp(a->name, b->name);

	return order ? order
		     : COMPARE(a->has_plain_name ? a->source.line : 0,
			       b->has_plain_name ? b->source.line : 0);
}

/* 0 for copies of one thing. */
static int compare_things(const struct covered *a, const struct covered *b)
{
	int order = compare_files(a->source.file, b->source.file);

	if (order || a->kind != b->kind)
		return order ? order : COMPARE(a->kind, b->kind);
	if (a->kind == COVERED_FUNCTION)
		return compare_functions(a, b);
	if (a->kind == COVERED_BRANCH && a->source.line == b->source.line)
		return COMPARE(a->offset, b->offset);
	return COMPARE(a->source.line, b->source.line);
}

static int compare_copies(const void *left, const void *right)
{
	const struct covered *a = left, *b = right;
	int order = compare_things(a, b);

	if (order)
		return order;
	if (a->kind != COVERED_LINE)
		return COMPARE(a->source.line, b->source.line);
	if (a->is_heading != b->is_heading)
		return COMPARE(a->is_heading, b->is_heading);
	if (a->scope != b->scope)
		return COMPARE(b->scope, a->scope);
	/* A line's other code may have been hoisted to where it runs more often. */
	if (a->is_statement != b->is_statement)
		return COMPARE(b->is_statement, a->is_statement);
	return COMPARE(b->count, a->count);
}

/*
 * A line's count is that of its busiest statement, added up over the copies of its function. Code
 * that strayed from its scope may be part of any copy, so it only sets a floor.
 */
static void join(struct covered *sum, const struct covered *copy)
{
	if (sum->kind == COVERED_FUNCTION || (sum->kind == COVERED_LINE && sum->is_heading)) {
		sum->count += copy->count;
	} else if (sum->kind == COVERED_LINE && sum->scope != copy->scope &&
		   (copy->scope || copy->is_statement)) {
		sum->count = copy->scope ? sum->count + copy->count : MAX(sum->count, copy->count);
		sum->scope = copy->scope;
	}
}

static void join_copies(struct coverage *coverage)
{
	struct covered *items = coverage->items.items;
	size_t kept = 0;

	vector_sort(&coverage->items, compare_copies);
	vector_for_each(item, &coverage->items) {
		if (kept && !compare_things(&items[kept - 1], item))
			join(&items[kept - 1], item);
		else
			items[kept++] = *item;
	}
	coverage->items.count = kept;
}

static bool take_survey(struct survey *survey, const struct binary_file *binary, Dwarf *dwarf)
{
	struct coverage *coverage = survey->coverage;

	return scopes_load(&coverage->scopes, binary, &coverage->lines) &&
	       sweep_init(&survey->sweep, binary, dwarf_getelf(dwarf)) &&
	       find_levels(&survey->profile->lists[PROFILE_RANGES], &survey->levels) &&
	       count_turns(survey) &&
	       lines_for_each_row(&coverage->lines, binary->image, add_row, survey) &&
	       add_functions(survey) && !survey->out_of_memory;
}

struct hwt_error *coverage_measure(struct coverage *coverage, const struct profile *profile,
				   const struct binary_file *binary)
{
	*coverage = (struct coverage){0};

	struct survey survey = {.coverage = coverage, .profile = profile};
	Dwarf *dwarf = lines_dwarf(&coverage->lines, binary->image);
	bool out_of_memory = dwarf && !take_survey(&survey, binary, dwarf);

	vector_free(&survey.levels);
	free(survey.turns);
	sweep_free(&survey.sweep);
	if (out_of_memory)
		return error_no_memory();
	/* The flaw is told as a warning. */
	if (!coverage->items.count && lines_are_flawed(binary->image))
		return error_new(HWT_ERROR_FORMAT, "%s has no line table that can be read",
				 binary->path);
	if (!coverage->items.count)
		return error_new(HWT_ERROR_FORMAT, "%s has no line table: build it with -g",
				 binary->path);
	join_copies(coverage);
	return NULL;
}

void coverage_free(struct coverage *coverage)
{
	vector_free(&coverage->items);
	scopes_free(&coverage->scopes);
	lines_free(&coverage->lines);
}
