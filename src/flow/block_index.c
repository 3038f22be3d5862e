#include "flow/block_index.h"

#include "base/pages.h"

enum {
	FIRST_SIZE = TUNED(1 << 15, 1 << 7),
	GROWTH = 4,
};

static size_t index_bytes(size_t slots)
{
	return sizeof(struct block_index) + slots * sizeof(uint32_t);
}

struct block_index *block_index_grow(struct block_index *index, struct block *const *slabs,
				     size_t count)
{
	size_t size = index ? GROWTH * (index->mask + 1) : FIRST_SIZE;
	struct block_index *larger = pages_new(index_bytes(size));
	if (!larger)
		return NULL;

	larger->outgrown = index;
	larger->mask = size - 1;
	for (size_t id = 0, slot; id < count; id++) {
		const struct block *block = slab_block(slabs, id);
		block_index_find(larger, slabs,
				 (struct block_place){block->mapping, block->address, block->isa},
				 &slot);
		block_index_put(larger, slot, id);
	}
	return larger;
}

void block_index_free(struct block_index *index)
{
	while (index) {
		struct block_index *outgrown = index->outgrown;
		pages_free(index, index_bytes(index->mask + 1));
		index = outgrown;
	}
}
