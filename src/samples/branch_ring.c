#include "samples/branch_ring.h"

#include <string.h>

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

/* Where the last `wanted` taken steps begin. It counts them down as it goes. */
static size_t find_last_taken(const struct branch_run *run, size_t *wanted)
{
	size_t first = run->count, left = *wanted;

	while (first && left)
		left -= step_is_taken(run->steps[--first]);
	*wanted = left;
	return first;
}

void branch_ring_add_run(struct branch_ring *ring, const struct graph *graph,
			 const struct branch_run *run, uint64_t flags)
{
	size_t lacking = ring->size, first = find_last_taken(run, &lacking);
	size_t count = ring->size - lacking;
	if (!count)
		return;

	/* Every step is written, and only a taken one kept: which they are is unpredictable. */
	struct branch_entry *entries = extend(ring, count);
	const struct block *from =
		graph_block(graph, first ? step_block_id(run->steps[first - 1]) : run->first_block);
	for (const step_t *step = run->steps + first; count; step++) {
		const struct block *to = graph_block(graph, step_block_id(*step));
		entries[count - 1] =
			(struct branch_entry){block_last_address(from), to->address, flags};
		count -= step_is_taken(*step);
		from = to;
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
