/* A reader's place in one stream's flow, for those that take several streams in time order. */
#pragma once

#include "decode/clip.h"

struct track {
	struct clip clip;
	struct batch batch;
	size_t next_step, next_mark;
	/* No batch follows this one. */
	bool is_last;
};

void track_init(struct track *track, struct session *session, size_t stream);
void track_free(struct track *track);

/* Goes on to the next batch, which then begins with any marks that were left of this one. */
MUST_CHECK struct hwt_error *track_read_on(struct track *track);

/* A thread can come from another CPU only at these. */
static inline bool mark_may_change_thread(const struct mark *mark)
{
	return mark->kind == MARK_CONTEXT ||
	       (mark->kind == MARK_BRANCH && (mark->flags & BRANCH_TRACE_BEGIN));
}

/* Whether to read on before the next call, so that it makes no difference where a batch ends. */
bool track_must_see_further(const struct track *track);

/* Arm's timestamp follows the trace begin that it belongs to. NULL if none is near. */
const struct trace_time *track_coming_time(const struct track *track);
