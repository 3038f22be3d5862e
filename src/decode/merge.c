#include "decode/merge.h"

#include <stdlib.h>

struct hwt_error *stream_merge_open(struct stream_merge *merge, struct session *session,
				    size_t size,
				    void (*open)(struct cursor *, struct session *, size_t stream))
{
	size_t count = session->decoder->stream_count;

	*merge = (struct stream_merge){.streams = calloc(count + 1, size),
				       .stream_size = size,
				       .heap = calloc(count + 1, sizeof(*merge->heap))};
	if (!merge->streams || !merge->heap)
		return error_no_memory();
	for (; merge->stream_count < count; merge->stream_count++)
		open(stream_merge_at(merge, merge->stream_count), session, merge->stream_count);
	return NULL;
}

struct hwt_error *stream_merge_close(struct stream_merge *merge, struct hwt_error *error)
{
	for (size_t i = 0; i < merge->stream_count; i++) {
		struct hwt_error *more = cursor_close(stream_merge_at(merge, i));
		if (error)
			error_free(more);
		else
			error = more;
	}
	free(merge->streams);
	free(merge->heap);
	*merge = (struct stream_merge){0};
	return error;
}

/*
 * CPUs often report the very same time. Which of them goes first then depends on how the heap is
 * reshuffled, so this one breaks ties as perf's does: a stream rises only past those that are
 * strictly later, and a hole sinks all the way, to the right on a tie.
 */
static void rise(struct waiting_stream *heap, size_t hole, struct waiting_stream stream)
{
	for (; hole && heap[(hole - 1) / 2].order > stream.order; hole = (hole - 1) / 2)
		heap[hole] = heap[(hole - 1) / 2];
	heap[hole] = stream;
}

void stream_merge_wait(struct stream_merge *merge, struct cursor *cursor, uint64_t order)
{
	rise(merge->heap, merge->waiting++, (struct waiting_stream){order, cursor});
	merge->current = NULL;
}

void *stream_merge_next_turn(struct stream_merge *merge)
{
	struct waiting_stream *heap = merge->heap;

	if (!merge->waiting)
		return NULL;

	size_t last = --merge->waiting, hole = 0;
	merge->current = heap[0].cursor;
	for (size_t child = 1; child <= last; child = 2 * hole + 1) {
		child += child < last && heap[child + 1].order <= heap[child].order;
		heap[hole] = heap[child];
		hole = child;
	}
	if (hole != last)
		rise(heap, hole, heap[last]);
	return merge->current;
}
