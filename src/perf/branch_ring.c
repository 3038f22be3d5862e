#include "perf/branch_ring.h"

#include <string.h>

enum {
	GROUP = 8,
	LENGTH_KNOWN = 1 << 16,
};

_Static_assert(LENGTH_KNOWN / GROUP > BLOCK_MAX_INSTRUCTIONS, "a group's sum should not carry");

bool block_info_cover(struct block_info *block_info)
{
	size_t count = graph_block_count(block_info->graph);

	return vector_extend_to(&block_info->lengths, count) &&
	       vector_extend_to(&block_info->ends, count);
}

void block_info_free(struct block_info *block_info)
{
	vector_free(&block_info->ends);
	vector_free(&block_info->lengths);
}

/* Fills in what is known of the block that the step leads to. */
static void block_info_fill(struct block_info *block_info, step_t step)
{
	uint32_t id = step_block_id(step);
	const struct block *block = graph_block(block_info->graph, id);

	block_info->ends.items[id].first = block->address;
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

enum {
	/* The room, as a multiple of what is kept. More of it makes moves rarer. */
	ROOM = 4,
};

bool branch_ring_init(struct branch_ring *ring, size_t size)
{
	*ring = (struct branch_ring){0};
	if (!size)
		return true;

	ring->entries = calloc(size, ROOM * sizeof(*ring->entries));
	if (!ring->entries)
		return false;
	ring->latest = ring->entries + ROOM * size;
	ring->size = size;
	return true;
}

void branch_ring_free(struct branch_ring *ring)
{
	free(ring->entries);
	*ring = (struct branch_ring){0};
}

/* Returns the place for `count` new entries, which is at most the ring's size. */
static struct branch_entry *extend(struct branch_ring *ring, size_t count)
{
	size_t kept = MIN(ring->count, ring->size - count);

	if ((size_t)(ring->latest - ring->entries) < count)
		ring->latest = memmove(ring->entries + ROOM * ring->size - kept, ring->latest,
				       kept * sizeof(*ring->entries));
	ring->count = kept + count;
	return ring->latest -= count;
}

void branch_ring_add(struct branch_ring *ring, struct branch_entry entry)
{
	if (ring->size)
		*extend(ring, 1) = entry;
}

/* A step, and the one that led to the block that it leaves. */
struct step_pair {
	step_t before, step;
};

/*
 * Latest first, and up to a group more than wanted. Every pair is written, and only a taken one
 * kept, as which they are is unpredictable.
 */
static size_t find_last_taken(const struct branch_run *run, struct step_pair *pairs, size_t wanted)
{
	const step_t *steps = run->steps;
	size_t found = 0, left = run->count;

	for (; left > GROUP && found < wanted; left -= GROUP)
#pragma GCC unroll 8
		for (size_t i = 1; i <= GROUP; i++) {
			memcpy(&pairs[found], &steps[left - i - 1], sizeof(*pairs));
			found += step_is_taken(steps[left - i]);
		}
	for (; left && found < wanted; left--) {
		pairs[found] = (struct step_pair){
			left > 1 ? steps[left - 2] : run->first_block << 1, steps[left - 1]};
		found += step_is_taken(steps[left - 1]);
	}
	return MIN(found, wanted);
}

void branch_ring_add_run(struct branch_ring *ring, struct block_info *block_info,
			 const struct branch_run *run, uint64_t flags)
{
	struct step_pair pairs[BRANCH_RING_MAX_SIZE + GROUP];
	size_t count = find_last_taken(run, pairs, ring->size);
	if (!count)
		return;

	const struct block_ends *ends = block_info->ends.items;
	struct branch_entry *entry = extend(ring, count);
#pragma GCC unroll 4
	for (const struct step_pair *pair = pairs; pair < pairs + count; pair++) {
		/* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): `count` of them are set. */
		const uint64_t *from = &ends[step_block_id(pair->before)].last;
		const uint64_t *to = &ends[step_block_id(pair->step)].first;
		if (unlikely(!*from))
			block_info_fill(block_info, pair->before);
		if (unlikely(!*to))
			block_info_fill(block_info, pair->step);
		*entry++ = (struct branch_entry){*from, *to, flags};
	}
}

static bool precedes_sample(const struct branch_ring *ring, size_t index, uint64_t ip,
			    uint64_t kernel_start)
{
	const struct branch_entry *entry = &ring->latest[index];

	if (entry->to && entry->to < kernel_start)
		return true;
	if (ip < kernel_start)
		return false;
	return entry->from < kernel_start || (index && entry->to <= ip && ip <= entry[-1].from);
}

size_t branch_ring_overshoot(const struct branch_ring *ring, uint64_t ip, uint64_t kernel_start)
{
	size_t index = 0;

	while (index < ring->count && !precedes_sample(ring, index, ip, kernel_start))
		index++;
	return index;
}
