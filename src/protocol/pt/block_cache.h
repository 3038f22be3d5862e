/*
 * The graph as the hot loop reads it. A stride is all that one TNT bit or one TIP leads through:
 * any direct jumps and calls, and then the branch that the trace decides.
 *
 * The loop does the same for each stride, whatever is in it. So its own branches follow the
 * packets, which it has at hand, and not the traced code, which it would mispredict.
 */
#pragma once

#include "flow/graph.h"

enum {
	STRIDE_JUMPS = 2
};

enum stride_kind {
	STRIDE_UNPLANNED,
	/* Another thread is at it. */
	STRIDE_IN_PLANNING,
	/* More jumps follow than one stride holds, or a branch that needs care. */
	STRIDE_UNDECIDED,
	STRIDE_CONDITIONAL,
	/* These take a TIP. A return takes a bit instead if it is compressed. */
	STRIDE_RETURN,
	STRIDE_INDIRECT,
};

/* Where a block's stride is in a table, in bytes. */
typedef size_t stride_place_t;

/* `links` and `kind` are set last. A thread that sees any of them set can read all the rest. */
struct stride {
	/* Of a conditional branch, the places for not taken and taken. Else 0. */
	_Alignas(32) _Atomic uint32_t links[2];
	_Atomic uint8_t kind;
	/* Of the return stack. */
	int8_t depth_change;
	uint8_t jump_count;
	uint16_t instructions, last_block_instructions;
	step_t jumps[STRIDE_JUMPS];
	/* The way back from its one call, or 0. */
	step_t way_back;
};

/* A stride for each block, in the order of their ids. All threads share it. */
struct stride_table {
	/* The smaller one before it, which another thread may still be walking. */
	struct stride_table *outgrown;
	stride_place_t end;
	struct stride strides[];
};

static inline stride_place_t stride_place(step_t step)
{
	return (stride_place_t)step_block_id(step) * sizeof(struct stride);
}

static inline uint32_t stride_block_id(stride_place_t place)
{
	return place / sizeof(struct stride);
}

static inline step_t stride_step_to(stride_place_t place, bool taken)
{
	return place / (sizeof(struct stride) / 2) + taken;
}

static inline struct stride *stride_at(struct stride *strides, stride_place_t place)
{
	return (struct stride *)((char *)strides + place);
}

/* Each link waits for the one before, so nothing but one load may lie between them. */
static inline stride_place_t stride_link(struct stride *strides, stride_place_t place, bool taken)
{
	char *links = (char *)&strides->links[taken];

	KEEP_COMPUTED(links);
	return atomic_load_explicit((_Atomic uint32_t *)(links + place), memory_order_acquire);
}

static inline enum stride_kind stride_kind(const struct stride *stride)
{
	return atomic_load_explicit(&stride->kind, memory_order_acquire);
}

/*
 * A table with room for all of the graph's blocks. `*latest` starts as NULL, and is replaced by an
 * empty larger one when it is too small. NULL when memory runs out.
 */
struct stride_table *strides_cover(struct stride_table *_Atomic *latest, const struct graph *graph);
void strides_free(struct stride_table *latest);

/* Fills in an unplanned stride. False if the careful code has to take its first block. */
bool strides_plan(struct stride_table *table, const struct graph *graph, stride_place_t place);
