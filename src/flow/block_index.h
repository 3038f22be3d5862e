/*
 * Finds a block by its place. Blocks are met near one another, so neighbours in the code are kept
 * neighbours here, and an entry is just an id: most look-ups then stay in the cache.
 *
 * One thread at a time adds blocks, while any number look them up.
 */
#pragma once

#include "base/compiler.h"
#include "base/limits.h"
#include "flow/block.h"

/* Blocks lie in slabs of one huge page, in the order of their ids, and never move. */
enum {
	BLOCKS_A_SLAB = TUNED(1 << 15, 1 << 8),
	MAX_SLABS = (LIMIT_BLOCKS + BLOCKS_A_SLAB - 1) / BLOCKS_A_SLAB,
};

static inline struct block *slab_block(struct block *const *slabs, uint32_t id)
{
	return &slabs[id / BLOCKS_A_SLAB][id % BLOCKS_A_SLAB];
}

struct block_index {
	/* The smaller one before it, which another thread may still be looking in. */
	struct block_index *outgrown;
	size_t mask;
	/* An id plus one, or 0. */
	_Atomic uint32_t slots[];
};

struct block_place {
	const struct mapping *mapping;
	uint64_t address;
	enum isa isa;
};

enum {
	/* So many bytes of code have their slots in a row. */
	BLOCK_NEIGHBOURHOOD = 128
};

/* Where the search for a place begins, before it is brought within an index. */
static inline size_t block_place_hash(struct block_place place)
{
	uint64_t area =
		(place.address / BLOCK_NEIGHBOURHOOD + (uintptr_t)place.mapping + place.isa) *
		UINT64_C(0x9e3779b97f4a7c15);

	return (area >> 32) + place.address % BLOCK_NEIGHBOURHOOD / 4;
}

static ALWAYS_INLINE void block_index_prefetch(const struct block_index *index,
					       struct block_place place)
{
	__builtin_prefetch(&index->slots[block_place_hash(place) & index->mask]);
}

/* NULL if there is none. `slot` is then where it belongs. */
static inline struct block *block_index_find(const struct block_index *index,
					     struct block *const *slabs, struct block_place place,
					     size_t *slot)
{
	for (size_t i = block_place_hash(place);; i++) {
		*slot = i & index->mask;
		uint32_t entry = atomic_load_explicit(&index->slots[*slot], memory_order_acquire);
		struct block *block = entry ? slab_block(slabs, entry - 1) : NULL;
		if (!block || (block->address == place.address && block->mapping == place.mapping &&
			       block->isa == place.isa))
			return block;
	}
}

static inline void block_index_put(struct block_index *index, size_t slot, uint32_t id)
{
	atomic_store_explicit(&index->slots[slot], id + 1, memory_order_release);
}

static inline bool block_index_is_full(const struct block_index *index, size_t count)
{
	return !index || count > index->mask / 4;
}

/* A larger one with the first `count` blocks. It owns `index`, if any. NULL on failure. */
struct block_index *block_index_grow(struct block_index *index, struct block *const *slabs,
				     size_t count);

void block_index_free(struct block_index *index);
