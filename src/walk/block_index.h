/*
 * Finds a block by its place. Blocks are met near one another, so neighbours in the code are kept
 * neighbours here, and an entry is just an id: most look-ups then stay in the cache.
 */
#pragma once

#include "walk/block.h"

/* Blocks lie in slabs, in the order of their ids, and never move. */
enum {
	BLOCKS_A_SLAB = 1024
};

static inline struct block *slab_block(struct block *const *slabs, uint32_t id)
{
	return &slabs[id / BLOCKS_A_SLAB][id % BLOCKS_A_SLAB];
}

/* A zeroed one needs block_index_grow() first. */
struct block_index {
	/* An id plus one, or 0. */
	uint32_t *slots;
	size_t mask;
};

/* The slot that has the block, or else the empty one where it belongs. */
static inline uint32_t *block_index_slot(const struct block_index *index,
					 struct block *const *slabs, const struct mapping *mapping,
					 uint64_t address, enum isa isa)
{
	enum {
		NEIGHBOURHOOD = 64
	};
	uint64_t area =
		(address / NEIGHBOURHOOD + (uintptr_t)mapping + isa) * UINT64_C(0x9e3779b97f4a7c15);

	for (size_t i = (area >> 32) + address % NEIGHBOURHOOD / 4;; i++) {
		uint32_t *slot = &index->slots[i & index->mask];
		const struct block *block = *slot ? slab_block(slabs, *slot - 1) : NULL;
		if (!block ||
		    (block->address == address && block->mapping == mapping && block->isa == isa))
			return slot;
	}
}

static inline bool block_index_is_full(const struct block_index *index, size_t count)
{
	return count > index->mask / 4;
}

/* False when memory runs out. */
MUST_CHECK bool block_index_grow(struct block_index *index, struct block *const *slabs,
				 size_t count);
