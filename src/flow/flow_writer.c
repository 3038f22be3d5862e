#include "flow/flow_writer.h"

void trail_init(struct trail *trail, struct graph *graph)
{
	*trail = (struct trail){.graph = graph, .block = graph_nowhere(graph), .seam = UINT64_MAX};
}

bool trail_begin_batch(struct trail *trail, struct batch *batch)
{
	trail->batch = batch;
	trail->full_steps = BATCH_STEPS;
	trail->full_marks = BATCH_MARKS;
	batch->steps.count = batch->marks.count = 0;
	return vector_reserve(&batch->steps, BATCH_STEPS + BATCH_SLACK);
}

void trail_make_room_for(struct trail *trail, size_t streams)
{
	enum {
		CROWD = 1024,
		MOST_SHRINKAGE = 16
	};
	size_t shrinkage = MIN(streams / CROWD + 1, MOST_SHRINKAGE);

	trail->full_steps /= shrinkage;
	trail->full_marks /= shrinkage;
}

void trail_keep_together(struct trail *trail)
{
	enum {
		STEPS = 64,
		MARKS = 16,
		MOST_GROWTH = 16
	};

	trail->full_steps = MIN(MAX(trail->full_steps, trail->batch->steps.count + STEPS),
				MOST_GROWTH * BATCH_STEPS);
	trail->full_marks = MIN(MAX(trail->full_marks, trail->batch->marks.count + MARKS),
				MOST_GROWTH * BATCH_MARKS);
}

struct hwt_error *trail_end_batch(struct trail *trail)
{
	trail->batch->instructions = trail_instructions(trail);
	trail->batch->taken = batch_count_taken(trail->batch, 0, trail->batch->steps.count);
	trail->batch->position = trail->synced_at;
	trail->batch = NULL;
	return graph_failure(trail->graph);
}

static struct mark *leave(struct trail *trail, enum mark_kind kind, struct block *next)
{
	struct mark *mark = trail_mark(trail, kind);
	mark->block = next->id;
	trail->instructions += trail->ran;
	trail->block = next;
	trail->ran = 0;
	return mark;
}

void trail_move(struct trail *trail, struct block *next)
{
	if (next != trail->block || trail->ran)
		leave(trail, MARK_MOVE, next);
}

void trail_misstep(struct trail *trail)
{
	const struct block *block = trail->block;

	trail->ran = block->instructions;
	leave(trail, MARK_MISSTEP, trail_find(trail, block_last_address(block), block->isa));
}

struct mark *trail_branch(struct trail *trail, uint64_t from, uint64_t to, uint32_t flags,
			  struct block *next)
{
	struct mark *mark = leave(trail, MARK_BRANCH, next);
	mark->from = from;
	mark->to = to;
	mark->flags = flags;
	return mark;
}

void trail_set_context(struct trail *trail, const struct context *context)
{
	if (context_equals(context, &trail->context))
		return;
	trail->context = *context;

	struct mark *mark = trail_mark(trail, MARK_CONTEXT);
	mark->context = *context;
	mark->instructions = trail_instructions(trail);
}
