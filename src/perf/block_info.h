/*
 * What periods and last branches ask of every block that they pass, in arrays by the block's id.
 * They are small and have no pointer to follow, so those loops stay in the nearest cache.
 */
#pragma once

#include "flow/graph.h"

struct block_ends {
	/* The addresses of two instructions. The last is 0 until it is known. */
	uint64_t first, last;
};

struct block_info {
	const struct graph *graph;
	VECTOR(struct block_ends) ends;
	/* The count of instructions with a flag above it, or 0. So one sum tells if all were known.
	 */
	VECTOR(uint32_t) lengths;
};

/* Makes room for the blocks of the batches so far. False when memory runs out. */
MUST_CHECK bool block_info_cover(struct block_info *block_info);
void block_info_free(struct block_info *block_info);

/* Fills in what is known of the block that the step leads to. */
void block_info_fill(struct block_info *block_info, step_t step);

/*
 * How many of the blocks that the steps lead to fit in a number of instructions, and how many those
 * have. The last step's block may be unread, and then has none.
 */
size_t block_info_fit(struct block_info *block_info, const step_t *steps, size_t count,
		      uint64_t room, uint64_t *instructions);
