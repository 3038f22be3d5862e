#include "walk/block_index.h"

#include <stdlib.h>

enum {
	FIRST_SIZE = 1 << 15,
	GROWTH = 4,
};

bool block_index_grow(struct block_index *index, struct block *const *slabs, size_t count)
{
	size_t size = index->slots ? GROWTH * (index->mask + 1) : FIRST_SIZE;
	uint32_t *slots = calloc(size, sizeof(*slots));
	if (!slots)
		return false;

	free(index->slots);
	*index = (struct block_index){slots, size - 1};
	for (size_t id = 0; id < count; id++) {
		const struct block *block = slab_block(slabs, id);
		*block_index_slot(index, slabs, block->mapping, block->address, block->isa) =
			id + 1;
	}
	return true;
}
