/* A walker's place in the code, and the flow that it leaves behind. Every protocol has one. */
#pragma once

#include "flow/flow.h"
#include "flow/graph.h"

enum {
	/* A walker stops at its next chance once a batch has this many. They stay in the cache. */
	BATCH_STEPS = TUNED(4096, 256),
	BATCH_MARKS = TUNED(256, 32),
	/* A hot loop can go this far past BATCH_STEPS without a check. */
	BATCH_SLACK = 192,
};

struct trail {
	struct graph *graph;
	struct batch *batch;
	/* Never NULL. */
	struct block *block;
	/* How many of its instructions are known to have run. */
	uint16_t ran;
	/* Before this block. */
	uint64_t instructions;
	struct context context;
	/* Where code is read from: the task's space, unless it is out of our sight. */
	space_t space;
	/* Where in the stream the last sync point ended, and beyond where one ends the batch. */
	uint64_t synced_at, seam;
	/* The counts at which this batch is full. */
	size_t full_steps, full_marks;
	/* Takes the marks that there is no memory for. */
	struct mark spare;
};

void trail_init(struct trail *trail, struct graph *graph);

/* Empties the batch and leaves the flow in it from now on. False when memory runs out. */
MUST_CHECK bool trail_begin_batch(struct trail *trail, struct batch *batch);

static inline bool trail_is_at_seam(const struct trail *trail)
{
	return trail->synced_at > trail->seam;
}

static inline bool trail_batch_is_full(const struct trail *trail)
{
	return trail->batch->steps.count >= trail->full_steps ||
	       trail->batch->marks.count >= trail->full_marks || trail_is_at_seam(trail);
}

/* Merged streams hold a batch each, so those of a crowd are kept short. Call it on a new batch. */
void trail_make_room_for(struct trail *trail, size_t streams);

/* Keeps what comes soon after here in this batch, so that a reader can look ahead to it. */
void trail_keep_together(struct trail *trail);

static inline bool trail_batch_is_empty(const struct trail *trail)
{
	return !trail->batch->steps.count && !trail->batch->marks.count;
}

MUST_CHECK struct hwt_error *trail_end_batch(struct trail *trail);

static inline uint64_t trail_instructions(const struct trail *trail)
{
	return trail->instructions + trail->ran;
}

static inline struct block *trail_find(struct trail *trail, uint64_t address, enum isa isa)
{
	return graph_target(trail->graph, trail->space, address, isa)->block;
}

/* False if the current block has no instructions that we can read. */
static inline bool trail_read(struct trail *trail)
{
	return graph_read(trail->graph, trail->space, trail->block);
}

/* Finishes the current block. */
static inline void trail_step(struct trail *trail, struct block *next, bool taken)
{
	if (!vector_push(&trail->batch->steps, step_to(next, taken)))
		trail->graph->out_of_memory = true;
	trail->instructions += trail->block->instructions;
	trail->block = next;
	trail->ran = 0;
}

/* A new mark at the present place, for the caller to fill in. It is valid until the next one. */
static inline struct mark *trail_mark(struct trail *trail, enum mark_kind kind)
{
	struct batch *batch = trail->batch;
	struct mark *mark = &trail->spare;

	if (vector_reserve(&batch->marks, 1))
		mark = &batch->marks.items[batch->marks.count++];
	else
		trail->graph->out_of_memory = true;
	*mark = (struct mark){.position = batch->steps.count, .kind = kind, .ran = trail->ran};
	return mark;
}

static inline void trail_loss(struct trail *trail, enum loss loss)
{
	trail_mark(trail, MARK_LOSS)->subkind = loss;
}

static inline void trail_stretch(struct trail *trail, moment_t since, moment_t until)
{
	struct mark *mark = trail_mark(trail, MARK_STRETCH);
	mark->from = since;
	mark->to = until;
}

/* Leaves the current block after `trail->ran` instructions, without a branch. */
void trail_move(struct trail *trail, struct block *next);

/* Runs the current block, and stops at its last instruction, which the trace contradicts. */
void trail_misstep(struct trail *trail);

/* Leaves the current block by a branch. It was the block's own if all of the block ran. */
struct mark *trail_branch(struct trail *trail, uint64_t from, uint64_t to, uint32_t flags,
			  struct block *next);

/* Marks the context if it is a new one. */
void trail_set_context(struct trail *trail, const struct context *context);
