#include "decode/stream_heap.h"

/* A turn rises only past those that are strictly later. */
static void rise(struct turn *heap, size_t hole, struct turn turn)
{
	for (; hole && heap[(hole - 1) / 2].order > turn.order; hole = (hole - 1) / 2)
		heap[hole] = heap[(hole - 1) / 2];
	heap[hole] = turn;
}

void turns_add(struct turns *turns, struct turn turn)
{
	rise(turns->heap, turns->count++, turn);
}

/* The hole sinks all the way, to the right on a tie, and the last turn then rises from it. */
struct turn turns_take(struct turns *turns)
{
	struct turn *heap = turns->heap, first = heap[0];
	size_t last = --turns->count, hole = 0;

	for (size_t child = 1; child <= last; child = 2 * hole + 1) {
		child += child < last && heap[child + 1].order <= heap[child].order;
		heap[hole] = heap[child];
		hole = child;
	}
	if (hole != last)
		rise(heap, hole, heap[last]);
	return first;
}
