/*
 * What following calls asks of every block that it passes, in arrays by the block's id. They spare
 * it the blocks themselves and the symbol tables. Any thread can ask, and the first to do so fills
 * the entry in.
 */
#pragma once

#include <pthread.h>

#include "analysis/stacks/inlined_code.h"
#include "flow/graph.h"

/* Where control has come to. */
struct arrival {
	const struct block *block;
	uint64_t address;
	/* By its symbol. */
	const struct function *function;
	bool is_entry;
	/* Copies of the block's, for when it is left. */
	uint8_t kind;
	uint16_t size;
};

enum {
	/* The block ends in a call or a return, or it has parts. */
	SUMMARY_CALLS_OR_RETURNS = 1
};

/* All that it takes to tell that a step leaves the stack alone. */
struct block_summary {
	/* Its function's id plus one, above the bit for calls and returns. 0 if unknown. */
	_Alignas(uint64_t) uint32_t key;
	uint32_t instructions;
};

struct arrivals {
	const struct graph *graph;
	/* Guards the making of functions, and the filling of entries. */
	pthread_mutex_t lock;
	struct functions *functions;
	/* NULL unless inlined calls are wanted. */
	struct inlined_code *inlined;

	size_t capacity;
	_Atomic struct block_summary *summaries;
	/* A block's is valid once its summary has been asked for. */
	struct arrival *items;
	/* What functions_entered_at() gave, as each call into a stripped library asks for it. */
	const struct function *_Atomic *entered;
	/* What inlined_code_divide() gave. A block's is valid once it has run and has a summary. */
	const struct block_parts **parts;
};

static inline bool arrivals_cover_graph(const struct arrivals *arrivals)
{
	return graph_block_count(arrivals->graph) <= arrivals->capacity;
}

/* Makes room for the graph's blocks, while no other thread asks. False when memory runs out. */
bool arrivals_grow(struct arrivals *arrivals);

void arrivals_free(struct arrivals *arrivals);

static inline struct block_summary summary_if_known(const _Atomic struct block_summary *summaries,
						    uint32_t id)
{
	return atomic_load_explicit(&summaries[id], memory_order_acquire);
}

struct block_summary arrivals_fill(struct arrivals *arrivals, uint32_t id, bool is_reader);

/* Its key is 0 when memory runs out, or if only the reader can tell and this is not the reader. */
static inline struct block_summary arrivals_summary(struct arrivals *arrivals, uint32_t id,
						    bool is_reader)
{
	struct block_summary summary = summary_if_known(arrivals->summaries, id);
	return likely(summary.key) ? summary : arrivals_fill(arrivals, id, is_reader);
}

/* For the reader, and a block that has run. NULL if it has none. */
static inline const struct block_parts *arrivals_parts(struct arrivals *arrivals, uint32_t id)
{
	return unlikely(arrivals->inlined) && arrivals_summary(arrivals, id, true).key
		       ? arrivals->parts[id]
		       : NULL;
}

const struct function *arrivals_fill_entered(struct arrivals *arrivals, const struct block *block);

/* For code without a symbol that is entered as a function. NULL when memory runs out. */
static inline const struct function *arrivals_entered_at(struct arrivals *arrivals,
							 const struct block *block)
{
	const struct function *function =
		atomic_load_explicit(&arrivals->entered[block->id], memory_order_acquire);
	return likely(function) ? function : arrivals_fill_entered(arrivals, block);
}
