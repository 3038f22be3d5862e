#include "analysis/profile/line_counts.h"

#include <string.h>

#include "decode/clip.h"

struct block_count {
	uint64_t whole_runs;
	/* By instruction: the runs that stopped after it. NULL while there are none. */
	uint64_t *stops;
};

struct counter {
	struct graph *graph;
	uint64_t *faults;
	VECTOR(struct block_count) blocks;
	struct arena arena;
	/* Where the stream is. */
	uint32_t block;
	unsigned ran;
};

static void count_steps(struct counter *counter, const step_t *steps, size_t begin, size_t end)
{
	uint32_t block = counter->block;

	for (size_t i = begin; i < end; i++) {
		counter->blocks.items[block].whole_runs++;
		block = step_block_id(steps[i]);
	}
	counter->block = block;
	if (begin < end)
		counter->ran = 0;
}

/* These give false when memory runs out. */
static bool move_to(struct counter *counter, uint32_t block)
{
	if (counter->ran) {
		uint64_t **stops = &counter->blocks.items[counter->block].stops;
		size_t size = graph_block(counter->graph, counter->block)->instructions;
		if (!*stops)
			*stops = arena_alloc(&counter->arena, size * sizeof(**stops));
		if (!*stops)
			return false;
		(*stops)[counter->ran - 1]++;
	}
	counter->block = block;
	counter->ran = 0;
	return true;
}

static bool count_batch(struct counter *counter, const struct batch *batch)
{
	size_t counted = 0;

	if (!vector_extend_to(&counter->blocks, graph_block_count(counter->graph)))
		return false;
	if (!counter->blocks.items)
		return true;
	vector_for_each(mark, &batch->marks) {
		count_steps(counter, batch->steps.items, counted, mark->position);
		counted = mark->position;
		counter->ran = MAX(counter->ran, mark->ran);
		if (mark->kind == MARK_FAULT)
			counter->faults[mark->subkind]++;
		if ((mark->kind == MARK_BRANCH || mark->kind == MARK_MOVE ||
		     mark->kind == MARK_MISSTEP) &&
		    !move_to(counter, mark->block))
			return false;
	}
	count_steps(counter, batch->steps.items, counted, batch->steps.count);
	return true;
}

static struct hwt_error *count_stream(struct counter *counter, struct session *session,
				      size_t index)
{
	struct hwt_error *error = NULL;
	struct batch batch = {0};
	struct clip clip;

	clip_init(&clip, session, index);
	while (!error && !(error = clip_next_batch(&clip, &batch)) && !batch_is_empty(&batch))
		if (!count_batch(counter, &batch))
			error = error_no_memory();
	if (!error && !move_to(counter, 0))
		error = error_no_memory();
	clip_free(&clip);
	batch_free(&batch);
	return error;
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

struct hwt_error *line_counts_gather(struct line_counts *counts, struct session *session,
				     uint64_t faults[FAULT_KINDS])
{
	struct counter counter = {.graph = session->graph};
	struct hwt_error *error = NULL;

	counter.faults = faults;
	for (size_t i = 0; !error && i < session->decoder->stream_count; i++)
		error = count_stream(&counter, session, i);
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
