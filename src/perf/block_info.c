#include "perf/block_info.h"

enum {
	GROUP = 8,
	LENGTH_KNOWN = 1 << 16,
};

_Static_assert(LENGTH_KNOWN / GROUP > BLOCK_MAX_INSTRUCTIONS, "a group's sum should not carry");

bool block_info_cover(struct block_info *block_info)
{
	size_t id = block_info->ends.count, count = graph_block_count(block_info->graph);

	if (!vector_extend_to(&block_info->lengths, count) ||
	    !vector_extend_to(&block_info->ends, count))
		return false;
	for (; id < count; id++)
		block_info->ends.items[id].first = graph_block(block_info->graph, id)->address;
	return true;
}

void block_info_free(struct block_info *block_info)
{
	vector_free(&block_info->ends);
	vector_free(&block_info->lengths);
}

void block_info_fill(struct block_info *block_info, step_t step)
{
	uint32_t id = step_block_id(step);
	const struct block *block = graph_block(block_info->graph, id);

	if (!block_is_read(block) || !block->instructions)
		return;
	block_info->ends.items[id].last = block_last_address(block);
	block_info->lengths.items[id] = LENGTH_KNOWN + block->instructions;
}

/* More than any room if one of them is not known. */
static inline uint64_t sum_group(const uint32_t *lengths, const step_t *steps)
{
	uint64_t sum = 0;

#pragma GCC unroll 8
	for (size_t i = 0; i < GROUP; i++)
		sum += lengths[step_block_id(steps[i])];
	return sum - (uint64_t)GROUP * LENGTH_KNOWN;
}

size_t block_info_fit(struct block_info *block_info, const step_t *steps, size_t count,
		      uint64_t room, uint64_t *instructions)
{
	const uint32_t *lengths = block_info->lengths.items;
	uint64_t left = MIN(room, INT64_MAX), more;
	size_t passed = 0;

	room = left;
	for (; count - passed >= GROUP && (more = sum_group(lengths, steps + passed)) <= left;
	     passed += GROUP)
		left -= more;
	for (; passed < count; passed++) {
		const uint32_t *length = &lengths[step_block_id(steps[passed])];
		if (unlikely(!*length))
			block_info_fill(block_info, steps[passed]);
		if ((more = *length % LENGTH_KNOWN) > left)
			break;
		left -= more;
	}
	*instructions = room - left;
	return passed;
}
