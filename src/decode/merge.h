/*
 * Merges the streams by time, for a reader that follows threads from one CPU to another. Each
 * stream has a cursor, with the reader's own state behind it. The reader plays the stream whose
 * turn it is until that has passed the next one, and then lets it wait:
 *
 *	while ((cursor = stream_merge_turn(&merge)))
 *		... until stream_merge_wait(), stream_merge_gives_way() or stream_merge_finish()
 */
#pragma once

#include "decode/cursor.h"

struct waiting_stream {
	uint64_t order;
	struct cursor *cursor;
};

struct stream_merge {
	char *streams;
	size_t stream_count, stream_size;
	/* A binary heap, with the earliest first. */
	struct waiting_stream *heap;
	size_t waiting;
	/* The stream that has the turn, or NULL. */
	struct cursor *current;
};

/*
 * Makes `size` zeroed bytes for each stream, which begin with a cursor that `open` has opened. None
 * of them is waiting yet. The merge needs closing even if this fails.
 */
MUST_CHECK struct hwt_error *
stream_merge_open(struct stream_merge *merge, struct session *session, size_t size,
		  void (*open)(struct cursor *, struct session *, size_t stream));

/* Returns `error`, or else the first that a cursor has met. */
MUST_CHECK struct hwt_error *stream_merge_close(struct stream_merge *merge,
						struct hwt_error *error);

static inline void *stream_merge_at(const struct stream_merge *merge, size_t stream)
{
	return merge->streams + stream * merge->stream_size;
}

/* The merge order of the first stream that waits, or UINT64_MAX. */
static inline uint64_t stream_merge_next_order(const struct stream_merge *merge)
{
	return merge->waiting ? merge->heap[0].order : UINT64_MAX;
}

void *stream_merge_next_turn(struct stream_merge *merge);

/* The stream that has the turn, or else takes it now. NULL once all have ended. */
static inline void *stream_merge_turn(struct stream_merge *merge)
{
	return merge->current ? merge->current : stream_merge_next_turn(merge);
}

/* These two end the current turn. */
void stream_merge_wait(struct stream_merge *merge, struct cursor *cursor, uint64_t order);

static inline void stream_merge_finish(struct stream_merge *merge)
{
	merge->current = NULL;
}

/* Lets the current stream wait if another is further behind, and says whether it does. */
static inline bool stream_merge_gives_way(struct stream_merge *merge)
{
	struct cursor *cursor = merge->current;

	if (cursor->time.order > stream_merge_next_order(merge))
		stream_merge_wait(merge, cursor, cursor->time.order);
	return !merge->current;
}

/* The same before the next mark, if a thread can come from another CPU there. */
static inline bool stream_merge_gives_way_to_thread(struct stream_merge *merge)
{
	const struct mark *mark = merge->current->mark;

	if (mark->kind != MARK_CONTEXT &&
	    (mark->kind != MARK_BRANCH || !(mark->flags & BRANCH_TRACE_BEGIN)))
		return false;
	cursor_read_time_ahead(merge->current);
	return stream_merge_gives_way(merge);
}
