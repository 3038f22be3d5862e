/*
 * The block graph in the form that the fast path reads. An entry is all that one TNT bit or one TIP
 * leads through: any direct jumps and calls, and then the branch that the trace decides. The fast
 * path has an entry filled in, or planned, when it first gets there.
 *
 * Its loop does the same for each entry, whatever is in it. So its own branches follow the packets,
 * which it has at hand, and not the traced code, which it would mispredict.
 */
#pragma once

#include "flow/graph.h"

enum {
	ENTRY_JUMPS = 2
};

enum entry_kind {
	ENTRY_UNPLANNED,
	/* Another thread is filling it in. */
	ENTRY_IN_PLANNING,
	/* More jumps follow than one entry holds, or a branch that needs care. */
	ENTRY_UNDECIDED,
	ENTRY_CONDITIONAL,
	/* These take a TIP. A return takes a bit instead if it is compressed. */
	ENTRY_RETURN,
	ENTRY_INDIRECT,
};

/* Where a block's entry is in a table, in bytes. */
typedef size_t entry_place_t;

/* `links` are set last. A thread that sees either of them set can read all the rest. */
struct cache_entry {
	/*
	 * Of a conditional branch, the places for not taken and taken. A link that leads nowhere is
	 * the entry's kind instead, which is less than any place.
	 */
	_Alignas(32) _Atomic uint32_t links[2];
	/* The same two ways as steps. */
	step_t ways[2];
	step_t jumps[ENTRY_JUMPS];
	/* The way back from its one call, or 0. */
	step_t way_back;
	uint16_t instructions;
	/* Of the return stack. */
	int8_t depth_change;
	uint8_t jump_count;
};

/* An entry for each block, in the order of their ids. All threads share it. */
struct block_cache {
	/* The smaller one before it, which another thread may still be walking. */
	struct block_cache *outgrown;
	entry_place_t end;
	struct cache_entry entries[];
};

static inline entry_place_t entry_place(step_t step)
{
	return (entry_place_t)step_block_id(step) * sizeof(struct cache_entry);
}

static inline uint32_t entry_block_id(entry_place_t place)
{
	return place / sizeof(struct cache_entry);
}

static inline bool link_is_place(entry_place_t link)
{
	return link >= sizeof(struct cache_entry);
}

static inline struct cache_entry *entry_at(struct cache_entry *entries, entry_place_t place)
{
	return (struct cache_entry *)((char *)entries + place);
}

/* The loop's speed is set by this chain of loads, so no other work may lie between two of them. */
static inline entry_place_t entry_link(struct cache_entry *entries, entry_place_t place, bool taken)
{
	char *links = (char *)&entries->links[taken];

	KEEP_COMPUTED(links);
	return atomic_load_explicit((_Atomic uint32_t *)(links + place), memory_order_acquire);
}

static inline enum entry_kind entry_kind(const struct cache_entry *entry)
{
	uint32_t link = atomic_load_explicit(&entry->links[false], memory_order_acquire);

	return link_is_place(link) ? ENTRY_CONDITIONAL : link;
}

/* Until it is, another thread can be writing the rest of it. */
static inline bool entry_is_planned(const struct cache_entry *entry)
{
	return atomic_load_explicit(&entry->links[false], memory_order_acquire) > ENTRY_IN_PLANNING;
}

static inline bool entry_takes_tip(const struct cache_entry *entry)
{
	uint32_t link = atomic_load_explicit(&entry->links[false], memory_order_acquire);

	return link == ENTRY_RETURN || link == ENTRY_INDIRECT;
}

/*
 * A table with room for all of the graph's blocks. `*latest` starts as NULL, and is replaced by an
 * empty larger one when it is too small. NULL when memory runs out.
 */
struct block_cache *block_cache_cover(struct block_cache *_Atomic *latest,
				      const struct graph *graph);
void block_cache_free(struct block_cache *latest);

/* Fills in an unplanned entry. False if the careful code has to take its first block. */
bool block_cache_plan(struct block_cache *table, const struct graph *graph, entry_place_t place);
