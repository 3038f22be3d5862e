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

struct sketches {
	const struct graph *graph;
	VECTOR(struct block_ends) ends;
	/* The count of instructions with a flag above it, or 0. So one sum tells if all were known.
	 */
	VECTOR(uint32_t) lengths;
};

/* Makes room for the blocks of the batches so far. False when memory runs out. */
MUST_CHECK bool sketches_cover(struct sketches *sketches);
void sketches_free(struct sketches *sketches);

/* Fills in what is known of the block that the step leads to. */
void sketches_draw(struct sketches *sketches, step_t step);

/*
 * How many of the blocks that the steps lead to fit in a number of instructions, and how many those
 * have. The last step's block may be unread, and then has none.
 */
size_t sketches_fit(struct sketches *sketches, const step_t *steps, size_t count, uint64_t room,
		    uint64_t *instructions);
