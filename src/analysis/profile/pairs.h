/* Counts pairs of a block and a number, fast enough to be told of every step of the flow. */
#pragma once

#include "flow/block.h"

struct pair {
	/* 0 in a free slot. */
	uint64_t key;
	uint64_t count;
};

struct pairs {
	struct pair *slots;
	size_t capacity, used;
	/* Takes a hash down to a slot's index. */
	unsigned shift;
	/* Some pairs have not been counted. */
	bool out_of_memory;
};

MUST_CHECK bool pairs_init(struct pairs *pairs);

void pairs_add(struct pairs *pairs, uint32_t block, uint32_t number);

/* Pairs each step with the block that it leaves. */
void pairs_add_steps(struct pairs *pairs, uint32_t block, const step_t *steps, size_t count);

static inline uint32_t pair_block(const struct pair *pair)
{
	return step_block_id((step_t)pair->key);
}

static inline uint32_t pair_number(const struct pair *pair)
{
	return pair->key >> 32;
}

#define pairs_for_each(pair, pairs)                                                                \
	for (const struct pair *pair = (pairs)->slots;                                             \
	     (pair) < (pairs)->slots + (pairs)->capacity; (pair)++)                                \
		if ((pair)->key)

void pairs_free(struct pairs *pairs);
