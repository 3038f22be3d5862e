/*
 * The graph of basic blocks, which grows as the trace reaches new code. A decoder finds the block
 * at an address with graph_target(), and calls graph_read() before it walks the block, so each
 * instruction is decoded once. Other threads reach the same blocks through graph_share(), and
 * add to them without waiting for one another, as each has ids and memory of its own.
 *
 * A block belongs to a mapping, so its links stay true for as long as it can be reached. Any way
 * out of a mapping is looked up in the address space of the moment.
 */
#pragma once

#include <pthread.h>

#include "base/error.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/vector.h"
#include "flow/block.h"
#include "process/history.h"

enum {
	GRAPH_RECENT_BITS = TUNED(12, 6)
};

/* Blocks lie in slabs of one huge page, in the order of their ids, and never move. */
enum {
	BLOCKS_A_SLAB = TUNED(1 << 15, 1 << 8),
	MAX_SLABS = (LIMIT_BLOCKS + BLOCKS_A_SLAB - 1) / BLOCKS_A_SLAB,
};

static inline struct block *slab_block(struct block *const *slabs, uint32_t id)
{
	return &slabs[id / BLOCKS_A_SLAB][id % BLOCKS_A_SLAB];
}

/* An entry of a thread's cache of look-ups, by which indirect branches find their blocks. */
struct recent_target {
	uint64_t address;
	space_t space;
	struct block *block;
	/* These repeat the block's own, to spare the fast paths a load that waits on another. */
	step_t step;
	uint8_t isa;
};

/* One thread's way into the blocks, which all threads share. */
struct graph {
	struct recent_target recent[1 << GRAPH_RECENT_BITS];
	/* Branches to these addresses are kept out of the hot loops. 0 is none. */
	uint64_t watched[2];
	struct block_store *store;
	struct block *const *slabs;
	bool owns_store;
	/* The next that shares the store. */
	struct graph *next;
	/* Held while this thread adds a block. Another takes it only to grow the index. */
	pthread_mutex_t adding;
	/* What it has taken from the store and not yet used. */
	uint32_t next_id, end_id;
	uint8_t *sizes;
	size_t sizes_left;
	struct instruction_decoder decoder;
	/*
	 * Once set, new addresses all give the unreadable block at address 0. That spares the
	 * walkers a check at each look-up: their caller checks once a batch.
	 */
	bool out_of_memory;
};

/* Each gives NULL when memory runs out. A graph that is shared outlives those that share it. */
struct graph *graph_new(const struct history *history);
struct graph *graph_share(const struct graph *graph);
void graph_free(struct graph *graph);

static inline struct block *graph_block(const struct graph *graph, uint32_t id)
{
	return slab_block(graph->slabs, id);
}

/*
 * It is above the id of any block that the caller knows. Ids depend on how threads interleave, and
 * some below it have no block yet, so look only at blocks that flow has led to.
 */
size_t graph_block_count(const struct graph *graph);

/* NULL, or why `out_of_memory` was set, which may be the limit on blocks. */
MUST_CHECK struct hwt_error *graph_failure(const struct graph *graph);

/* The unreadable block at address 0, where a walker stands when it does not know its place. */
static inline struct block *graph_nowhere(const struct graph *graph)
{
	return graph_block(graph, 0);
}

static inline bool graph_watches(const struct graph *graph, uint64_t address)
{
	return address && (address == graph->watched[0] || address == graph->watched[1]);
}

void graph_remember(struct graph *graph, struct recent_target *recent, space_t space,
		    uint64_t address, enum isa isa);

static inline struct recent_target *graph_recent(struct graph *graph, uint64_t address)
{
	return &graph->recent[(uint32_t)(address * 0x9e3779b1) >> (32 - GRAPH_RECENT_BITS)];
}

static inline bool recent_target_is(const struct recent_target *recent, space_t space,
				    uint64_t address, enum isa isa)
{
	return likely(recent->address == address && recent->space == space && recent->isa == isa);
}

/* An entry that has lost its place is kept in the one beside it, as two hot targets can collide. */
static inline struct recent_target *graph_second_recent(struct graph *graph,
							const struct recent_target *recent)
{
	return &graph->recent[(recent - graph->recent) ^ 1];
}

/* As the next, but NULL if that would take a look-up. */
static ALWAYS_INLINE const struct recent_target *
graph_find_recent(struct graph *graph, space_t space, uint64_t address, enum isa isa)
{
	const struct recent_target *recent = graph_recent(graph, address);

	if (recent_target_is(recent, space, address, isa))
		return recent;
	recent = graph_second_recent(graph, recent);
	return recent_target_is(recent, space, address, isa) ? recent : NULL;
}

/* The block that begins at an address, and the taken step to it. It may not have been read yet. */
static inline const struct recent_target *graph_target(struct graph *graph, space_t space,
						       uint64_t address, enum isa isa)
{
	struct recent_target *recent = graph_recent(graph, address);

	if (!recent_target_is(recent, space, address, isa))
		graph_remember(graph, recent, space, address, isa);
	return recent;
}

void graph_read_new(struct graph *graph, space_t space, struct block *block);

/* Decodes the block if that is still to do. False if there is no instruction at its address. */
static inline bool graph_read(struct graph *graph, space_t space, struct block *block)
{
	if (unlikely(!block_is_read(block)))
		graph_read_new(graph, space, block);
	return block->instructions;
}

/*
 * Lets the fast path pass a block that needs no packet, once it is known to lead to one that does.
 * So only the careful path ever walks into an endless loop, whatever has been read before.
 */
void graph_hasten(const struct graph *graph, struct block *block);
