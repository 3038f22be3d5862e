#include "decode/track.h"

/* How far Arm's timestamp can lag. */
enum {
	NEAR_MARKS = 8,
	NEAR_STEPS = 32,
};

void track_init(struct track *track, struct session *session, size_t stream)
{
	*track = (struct track){0};
	clip_init(&track->clip, session, stream);
}

void track_free(struct track *track)
{
	clip_free(&track->clip);
	batch_free(&track->batch);
}

struct hwt_error *track_read_on(struct track *track)
{
	struct batch rest = {0};
	bool has_rest = track->next_mark < track->batch.marks.count;
	bool fits =
		!has_rest || batch_append(&rest, &track->batch, track->next_step, track->next_mark);
	struct hwt_error *error = clip_next_batch(&track->clip, &track->batch);

	track->next_step = track->next_mark = 0;
	track->is_last = batch_is_empty(&track->batch);
	if (has_rest) {
		fits = fits && batch_append(&rest, &track->batch, 0, 0);
		batch_free(&track->batch);
		track->batch = rest;
	}
	return error || fits ? error : error_no_memory();
}

bool track_must_see_further(const struct track *track)
{
	const struct batch *batch = &track->batch;

	return track->clip.session->decoder->has_sparse_time && !track->is_last &&
	       batch->marks.count - track->next_mark < NEAR_MARKS &&
	       batch->steps.count - track->next_step <= NEAR_STEPS;
}

const struct trace_time *track_coming_time(const struct track *track)
{
	const struct batch *batch = &track->batch;
	size_t end = MIN(batch->marks.count, track->next_mark + NEAR_MARKS);

	for (size_t i = track->next_mark; track->clip.session->decoder->has_sparse_time && i < end;
	     i++) {
		const struct mark *mark = &batch->marks.items[i];
		if (mark->position - track->next_step > NEAR_STEPS ||
		    (mark->kind == MARK_BRANCH && (mark->flags & BRANCH_TRACE_END)))
			break;
		if (mark->kind == MARK_TIME)
			return &mark->time;
	}
	return NULL;
}
