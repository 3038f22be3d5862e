/*
 * Finds the loops in the part of a function that ran. A jump backward is no sign of one, as
 * compilers put rare code at the end and jump back from it. So this searches the graph depth first
 * from where it is entered, and an edge to a node that is still being searched closes a loop.
 */
#pragma once

#include "base/vector.h"

struct flow_node {
	uint64_t runs;
	/* The result: the counts of the edges that close a loop here. */
	uint64_t repeats;

	/* The rest is the finder's own. */
	uint64_t inflow;
	size_t next_edge;
	enum {
		NODE_UNSEEN,
		NODE_OPEN,
		NODE_DONE,
	} state;
};

struct flow_edge {
	size_t from, to;
	uint64_t count;
};

struct loop_finder {
	VECTOR(struct flow_node) nodes;
	/* In order of `from`. */
	VECTOR(struct flow_edge) edges;
	VECTOR(size_t) path;
};

/* False when memory runs out. */
bool loops_find(struct loop_finder *finder);

void loop_finder_free(struct loop_finder *finder);
