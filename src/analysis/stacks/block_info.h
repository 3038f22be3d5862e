/*
 * What following calls asks of every block that it passes, in arrays by the block's id. They spare
 * it the blocks themselves and the symbol tables.
 */
#pragma once

#include "analysis/stacks/stack.h"

enum {
	/* The block ends in a call or a return. */
	SUMMARY_CALLS_OR_RETURNS = 1
};

/* All that it takes to tell that a step leaves the stack alone. */
struct block_summary {
	/* Its function's index plus one, with SUMMARY_CALLS_OR_RETURNS below it. 0 if it is not
	 * known. */
	uint32_t key;
	uint32_t instructions;
};

struct call_block_info {
	const struct graph *graph;
	struct functions *functions;
	VECTOR(struct block_summary) summaries;
	/* Each holds once its block has been learnt. */
	VECTOR(struct arrival) arrivals;
};

/* Makes room for the blocks of the batches so far. False when memory runs out. */
MUST_CHECK bool call_block_info_cover(struct call_block_info *info);
void call_block_info_free(struct call_block_info *info);

struct block_summary call_block_info_fill(struct call_block_info *info, uint32_t id);

/* Its key is 0 when memory runs out. */
static inline struct block_summary call_block_summary(struct call_block_info *info, uint32_t id)
{
	struct block_summary summary = info->summaries.items[id];
	return likely(summary.key) ? summary : call_block_info_fill(info, id);
}

static inline bool step_can_change_stack(struct block_summary from, struct block_summary to)
{
	return from.key != (to.key & ~SUMMARY_CALLS_OR_RETURNS);
}
