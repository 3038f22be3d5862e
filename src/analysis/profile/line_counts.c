#include "analysis/profile/line_counts.h"

#include <string.h>

#include "decode/cursor.h"

struct block_count {
	uint64_t whole_runs;
	/* By instruction: the runs that stopped after it. NULL while there are none. */
	uint64_t *stops;
};

struct counter {
	struct run_listener listener;
	VECTOR(struct block_count) blocks;
	struct arena arena;
	bool out_of_memory;
};

static void count_stop(struct counter *counter, const struct block *block, unsigned ran)
{
	uint64_t **stops = &counter->blocks.items[block->id].stops;

	if (!*stops)
		*stops = arena_alloc(&counter->arena, block->instructions * sizeof(**stops));
	if (*stops)
		(*stops)[ran - 1]++;
	counter->out_of_memory |= !*stops;
}

static void count_run(struct run_listener *listener, const struct cursor *cursor,
		      const struct run *run)
{
	struct counter *counter = (struct counter *)listener;

	counter->out_of_memory |=
		!vector_extend_to(&counter->blocks, graph_block_count(cursor->session->graph));
	if (counter->out_of_memory || !counter->blocks.items)
		return;
	if (!run) {
		if (cursor->ran)
			count_stop(counter, cursor->block, cursor->ran);
		return;
	}

	for (uint32_t i = 0, block = run->from->id; i < run->count;
	     block = step_block_id(run->steps[i++]))
		counter->blocks.items[block].whole_runs++;
	if (run->mark && run->mark->ran && mark_leaves_block(run->mark))
		count_stop(counter, cursor->block, run->mark->ran);
}

static int compare_places(const void *left, const void *right)
{
	const struct line_count *a = left, *b = right;
	int order = strcmp(a->source.file, b->source.file);

	if (!order)
		order = COMPARE(a->source.line, b->source.line);
	return order ? order : strcmp(a->binary, b->binary);
}

static bool add_count(struct line_counts *counts, struct line_count count)
{
	if (!counts->all.count || compare_places(vector_last(&counts->all), &count))
		return vector_push(&counts->all, count);
	vector_last(&counts->all)->instructions += count.instructions;
	return true;
}

static bool add_instruction(struct line_counts *counts, const struct mapping *mapping,
			    uint64_t address, uint64_t runs)
{
	struct line_count count = {.binary = "[unknown]", .instructions = runs};

	if (mapping && mapping->image) {
		count.binary = image_name(mapping->image);
		count.source = lines_find(&counts->lines, mapping, address);
	}
	if (!count.source.file || !count.source.line)
		count.source = (struct source_line){"[unknown]", 0};
	return add_count(counts, count);
}

static bool add_block(struct line_counts *counts, const struct block *block,
		      const struct block_count *count)
{
	uint64_t runs = count->whole_runs;

	for (unsigned i = block->instructions; i--;) {
		runs += count->stops ? count->stops[i] : 0;
		if (runs &&
		    !add_instruction(counts, block->mapping, block_address_of(block, i), runs))
			return false;
	}
	return true;
}

static void merge_equal_places(struct line_counts *counts)
{
	size_t kept = 0;

	vector_sort(&counts->all, compare_places);
	vector_for_each(count, &counts->all) {
		if (kept && !compare_places(&counts->all.items[kept - 1], count))
			counts->all.items[kept - 1].instructions += count->instructions;
		else
			counts->all.items[kept++] = *count;
	}
	counts->all.count = kept;
}

struct hwt_error *line_counts_gather(struct line_counts *counts, struct session *session)
{
	struct counter counter = {.listener = {count_run}};
	struct hwt_error *error = cursor_read_all(session, &counter.listener);

	if (!error && counter.out_of_memory)
		error = error_no_memory();
	for (size_t id = 0; !error && id < counter.blocks.count; id++)
		if (!add_block(counts, graph_block(session->graph, id), &counter.blocks.items[id]))
			error = error_no_memory();
	merge_equal_places(counts);
	vector_free(&counter.blocks);
	arena_free(&counter.arena);
	return error;
}

void line_counts_free(struct line_counts *counts)
{
	vector_free(&counts->all);
	lines_free(&counts->lines);
}
