#include "perf/block_info.h"

enum {
	GROUP = 8,
	SKETCH_KNOWN = 1 << 16,
};

_Static_assert(SKETCH_KNOWN / GROUP > BLOCK_MAX_INSTRUCTIONS, "a group's sum should not carry");

bool sketches_cover(struct sketches *sketches)
{
	size_t id = sketches->ends.count, count = graph_block_count(sketches->graph);

	if (!vector_extend_to(&sketches->lengths, count) ||
	    !vector_extend_to(&sketches->ends, count))
		return false;
	for (; id < count; id++)
		sketches->ends.items[id].first = graph_block(sketches->graph, id)->address;
	return true;
}

void sketches_free(struct sketches *sketches)
{
	vector_free(&sketches->ends);
	vector_free(&sketches->lengths);
}

void sketches_draw(struct sketches *sketches, step_t step)
{
	uint32_t id = step_block_id(step);
	const struct block *block = graph_block(sketches->graph, id);

	if (!block_is_read(block) || !block->instructions)
		return;
	sketches->ends.items[id].last = block_last_address(block);
	sketches->lengths.items[id] = SKETCH_KNOWN + block->instructions;
}

/* More than any room if one of them is not known. */
static inline uint64_t sum_group(const uint32_t *lengths, const step_t *steps)
{
	uint64_t sum = 0;

#pragma GCC unroll 8
	for (size_t i = 0; i < GROUP; i++)
		sum += lengths[step_block_id(steps[i])];
	return sum - (uint64_t)GROUP * SKETCH_KNOWN;
}

size_t sketches_fit(struct sketches *sketches, const step_t *steps, size_t count, uint64_t room,
		    uint64_t *instructions)
{
	const uint32_t *lengths = sketches->lengths.items;
	uint64_t left = MIN(room, INT64_MAX), more;
	size_t passed = 0;

	room = left;
	for (; count - passed >= GROUP && (more = sum_group(lengths, steps + passed)) <= left;
	     passed += GROUP)
		left -= more;
	for (; passed < count; passed++) {
		const uint32_t *length = &lengths[step_block_id(steps[passed])];
		if (unlikely(!*length))
			sketches_draw(sketches, steps[passed]);
		if ((more = *length % SKETCH_KNOWN) > left)
			break;
		left -= more;
	}
	*instructions = room - left;
	return passed;
}
