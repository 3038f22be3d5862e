#include "analysis/explain/causes.h"

enum {
	/* Callees are named for so many of the causes, and no more are ever shown. */
	NAMED_CAUSES = 8
};

/* The code under one path that the slow call has in common with the typical ones. */
struct common_code {
	double instructions, amount, typical_instructions, typical_amount;
	/* The path's block whose count rose most. */
	const struct block_tally *busiest;
	double rise;
	/* For the path that was not itself entered more often. */
	const struct call_path *driver;
	/* With all below it: its part of the new code that is being named. */
	double new_amount;
};

struct comparison {
	const struct call_profiles *profiles;
	const struct call_profile *slow, *typical;
	/* By the path's id. */
	struct common_code *common;
	/* By the index of the slow call's block: if it is new, the common one that led to it. */
	const struct block_tally **gates;
	cause_list *causes;
	bool failed;
};

static double mean(const struct call_profile *profile, uint64_t sum)
{
	return (double)sum / (double)MAX(profile->calls, 1);
}

static void add(struct comparison *comparison, struct cause cause)
{
	if (cause.amount != 0 || cause.count != 0)
		comparison->failed |= !vector_push(comparison->causes, cause);
}

static struct cause cause_at(enum cause_kind kind, const struct block_tally *tally, double amount)
{
	return (struct cause){.kind = kind,
			      .function = tally->path->function,
			      .block = tally->block,
			      .place = tally->place,
			      .amount = amount};
}

static void add_absences(struct comparison *comparison, const struct call_profile *profile)
{
	static const enum cause_kind kinds[] = {
		[ABSENT_UNTRACED] = CAUSE_UNTRACED,	  [ABSENT_LOST] = CAUSE_LOST_TRACE,
		[ABSENT_SYSTEM_CALL] = CAUSE_SYSTEM_CALL, [ABSENT_INTERRUPT] = CAUSE_INTERRUPTS,
		[ABSENT_OFF_CPU] = CAUSE_OFF_CPU,
	};
	bool is_slow = profile == comparison->slow;

	vector_for_each(tally, &profile->absences) {
		struct cause cause = {.kind = kinds[tally->absence], .function = tally->function};

		cause.amount = (is_slow ? 1 : -1) * mean(profile, tally->amount);
		*(is_slow ? &cause.count : &cause.typical_count) = mean(profile, tally->count);
		add(comparison, cause);
	}
}

static void add_interrupt(struct comparison *comparison, const struct call_path *path,
			  double amount)
{
	add(comparison, (struct cause){.kind = CAUSE_INTERRUPTS,
				       .function = path->interrupt->function,
				       .amount = amount});
}

static void take_typical_blocks(struct comparison *comparison)
{
	const struct call_profile *typical = comparison->typical;

	vector_for_each(each, &typical->blocks) {
		const struct block_tally *tally = *each;
		struct common_code *common = &comparison->common[tally->path->id];

		if (tally->path->interrupt) {
			add_interrupt(comparison, tally->path, -mean(typical, tally->amount));
		} else {
			common->typical_instructions += mean(typical, tally->instructions);
			common->typical_amount += mean(typical, tally->amount);
		}
	}
}

static void take_common_block(struct comparison *comparison, const struct block_tally *tally,
			      const struct block_tally *typical)
{
	struct common_code *common = &comparison->common[tally->path->id];
	double rise = (double)tally->runs - mean(comparison->typical, typical->runs);

	common->instructions += (double)tally->instructions;
	common->amount += (double)tally->amount;
	/* Of a loop's blocks, the last to run is the one that turns it. */
	if (!common->busiest || rise >= common->rise) {
		common->busiest = tally;
		common->rise = rise;
	}
}

static void take_slow_blocks(struct comparison *comparison)
{
	vector_for_each(each, &comparison->slow->blocks) {
		const struct block_tally *tally = *each, *before = tally->before;
		const struct block_tally *typical = call_profile_find(comparison->typical, tally);

		if (tally->path->interrupt) {
			add_interrupt(comparison, tally->path, (double)tally->amount);
		} else if (typical) {
			take_common_block(comparison, tally, typical);
		} else {
			const struct block_tally *gate =
				!before ? tally : comparison->gates[before->index];
			gate = comparison->gates[tally->index] = gate ? gate : before;
			add(comparison, cause_at(CAUSE_NEW_CODE, gate, (double)tally->amount));
		}
	}
}

/* A callee runs more often because of a loop further out, and that is what the user wants named. */
static const struct call_path *find_driver(const struct comparison *comparison,
					   const struct call_path *path)
{
	double entries = (double)call_profile_entries(comparison->slow, path);
	double usual = mean(comparison->typical, call_profile_entries(comparison->typical, path));
	bool is_driven = path->parent && (entries > 1.25 * usual || entries < usual / 1.25);

	return is_driven ? comparison->common[path->parent->id].driver : path;
}

/*
 * More instructions are priced at the slow call's own pace. A typical call can fall between two
 * timestamps, and so have no pace at all.
 */
static void take_common_code(struct comparison *comparison, const struct call_path *path)
{
	struct common_code *common = &comparison->common[path->id];
	double slower = 0;

	common->driver = find_driver(comparison, path);
	if (common->instructions > 0)
		slower = common->typical_instructions * common->amount / common->instructions -
			 common->typical_amount;
	add(comparison, (struct cause){.kind = CAUSE_SLOWER,
				       .function = path->function,
				       .amount = slower,
				       .count = common->instructions,
				       .typical_count = common->typical_instructions});

	const struct block_tally *busiest = comparison->common[common->driver->id].busiest;
	struct cause cause = {.kind = CAUSE_MORE_OFTEN, .function = common->driver->function};
	if (busiest)
		cause = cause_at(CAUSE_MORE_OFTEN, busiest, 0);
	if (busiest && common->driver == path) {
		cause.count = (double)busiest->runs;
		cause.typical_count = cause.count - common->rise;
	}
	cause.amount = common->amount - common->typical_amount - slower;
	add(comparison, cause);
}

static void weigh_new_code(struct comparison *comparison, const struct cause *cause)
{
	for (size_t id = 0; id < comparison->profiles->paths.count; id++)
		comparison->common[id].new_amount = 0;
	vector_for_each(tally, &comparison->slow->blocks) {
		const struct block_tally *gate = comparison->gates[(*tally)->index];
		if (gate && gate->place == cause->place && gate->path->function == cause->function)
			comparison->common[(*tally)->path->id].new_amount +=
				(double)(*tally)->amount;
	}
	for (size_t id = comparison->profiles->paths.count; --id;)
		comparison->common[comparison->profiles->paths.items[id]->parent->id].new_amount +=
			comparison->common[id].new_amount;
}

/* The paths that hold more than half of it are a chain, in the order of their ids. */
static void name_callees(struct comparison *comparison, struct cause *cause)
{
	size_t count = 0;

	weigh_new_code(comparison, cause);
	vector_for_each(path, &comparison->profiles->paths)
		if (count < CAUSE_CALLEES &&
		    comparison->common[(*path)->id].new_amount > cause->amount / 2 &&
		    !call_profile_entries(comparison->typical, *path))
			cause->callees[count++] = (*path)->function;
}

bool causes_find(cause_list *causes, const struct call_profiles *profiles,
		 const struct call_profile *slow, const struct call_profile *typical)
{
	struct comparison comparison = {
		.profiles = profiles,
		.slow = slow,
		.typical = typical,
		.common = calloc(profiles->paths.count, sizeof(struct common_code)),
		.gates = calloc(slow->blocks.count + 1, sizeof(struct block_tally *)),
		.causes = causes,
	};

	comparison.failed = !comparison.common || !comparison.gates;
	if (!comparison.failed) {
		add_absences(&comparison, slow);
		add_absences(&comparison, typical);
		take_typical_blocks(&comparison);
		take_slow_blocks(&comparison);
		vector_for_each(path, &profiles->paths)
			take_common_code(&comparison, *path);
		causes_merge(causes);
		for (size_t i = 0; i < MIN(causes->count, NAMED_CAUSES); i++)
			if (causes->items[i].kind == CAUSE_NEW_CODE)
				name_callees(&comparison, &causes->items[i]);
	}
	free(comparison.common);
	free(comparison.gates);
	return !comparison.failed;
}

/* Which of a function's branches is the busiest can differ, so it is no part of that cause. */
static int compare_places(const void *left, const void *right)
{
	const struct cause *a = left, *b = right;

	if (a->kind != b->kind)
		return COMPARE(a->kind, b->kind);
	if (a->function != b->function)
		return COMPARE(a->function ? a->function->index + 1 : 0,
			       b->function ? b->function->index + 1 : 0);
	return a->kind == CAUSE_NEW_CODE ? COMPARE(a->place, b->place) : 0;
}

bool causes_are_alike(const struct cause *a, const struct cause *b)
{
	return !compare_places(a, b);
}

static int compare_amounts(const void *left, const void *right)
{
	const struct cause *a = left, *b = right;

	return a->amount != b->amount ? COMPARE(b->amount, a->amount) : compare_places(a, b);
}

static int compare_places_and_amounts(const void *left, const void *right)
{
	int order = compare_places(left, right);
	return order ? order : compare_amounts(left, right);
}

/* The largest of those that are alike gives the branch and the callees. */
void causes_merge(cause_list *causes)
{
	size_t kept = 0;

	vector_sort(causes, compare_places_and_amounts);
	vector_for_each(cause, causes) {
		struct cause *last = kept ? &causes->items[kept - 1] : NULL;
		if (!last || !causes_are_alike(last, cause)) {
			causes->items[kept++] = *cause;
			continue;
		}
		last->amount += cause->amount;
		if (last->place == cause->place) {
			last->count += cause->count;
			last->typical_count += cause->typical_count;
		}
	}
	causes->count = kept;
	vector_sort(causes, compare_amounts);
}
