/*
 * What following calls asks of every block that it passes, in arrays by the block's id. They spare
 * it the blocks themselves and the symbol tables.
 */
#pragma once

#include "analysis/stacks/stack.h"

enum {
	/* The block ends in a call or a return. */
	PASSAGE_TURNS = 1
};

/* All that it takes to tell that a step leaves the stack alone. */
struct passage {
	/* Its function's index plus one, with PASSAGE_TURNS below it. 0 if it is not known. */
	uint32_t key;
	uint32_t instructions;
};

struct block_facts {
	const struct graph *graph;
	struct functions *functions;
	VECTOR(struct passage) passages;
	/* Each holds once its block has been learnt. */
	VECTOR(struct arrival) arrivals;
};

/* Makes room for the blocks of the batches so far. False when memory runs out. */
MUST_CHECK bool block_facts_cover(struct block_facts *facts);
void block_facts_free(struct block_facts *facts);

struct passage block_facts_learn(struct block_facts *facts, uint32_t id);

/* Its key is 0 when memory runs out. */
static inline struct passage block_facts_passage(struct block_facts *facts, uint32_t id)
{
	struct passage passage = facts->passages.items[id];
	return likely(passage.key) ? passage : block_facts_learn(facts, id);
}

static inline bool passage_can_change_stack(struct passage from, struct passage to)
{
	return from.key != (to.key & ~PASSAGE_TURNS);
}
