/* One pass over a recording: its history, the graph of its code, and its protocol's decoder. */
#pragma once

#include "flow/debug_log.h"
#include "flow/missing.h"
#include "flow/perf_stacks.h"
#include "walk/decoder.h"

struct session {
	const struct recording *recording;
	struct history *history;
	struct graph *graph;
	struct decoder *decoder;
	/* It reads the sideband alone, and its decoder has no streams. */
	bool idle;
	struct missing_files missing;
	struct debug_log log;
	/* These two are shared by the streams while a sequence runs. */
	struct perf_stacks stacks;
	/* For --itrace=s. */
	uint64_t samples_to_skip;
};

/* The recording outlives the session, which needs closing even if this fails. */
MUST_CHECK struct hwt_error *session_open(struct session *session,
					  const struct recording *recording,
					  const struct image_search *search,
					  const struct decode_options *options);

void session_close(struct session *session);

static inline struct hwt_error *session_next_batch(struct session *session, size_t stream,
						   struct batch *batch)
{
	struct hwt_error *error =
		session->decoder->ops->next_batch(session->decoder, stream, batch);

	if (error || likely(!session->log.lines))
		return error;
	return debug_log_batch(&session->log, session->graph, stream, batch);
}
