/* One pass over a recording: its history, the graph of its code, and its protocol's decoder. */
#pragma once

#include "decode/debug_log.h"
#include "decode/gaps.h"
#include "decode/meter.h"
#include "decode/missing.h"
#include "decode/selection.h"
#include "decode/window.h"
#include "decode/workers.h"
#include "protocol/decoder.h"

struct perf_stacks;

struct session {
	const struct recording *recording;
	struct history *history;
	struct graph *graph;
	struct decoder_inputs inputs;
	struct decoder *decoder;
	/* It reads the sideband alone, and its decoder has no streams. */
	bool idle;
	struct missing_files missing;
	/* One for each stream, once a batch has been asked for. */
	VECTOR(struct gap_watch) watches;
	struct debug_log log;
	/* These three are shared by the streams while a sequence runs. */
	struct block_info *block_info;
	struct perf_stacks *stacks;
	/* For --itrace=s. */
	uint64_t samples_to_skip;

	/* What is wanted of it. The selection's lists are the caller's. */
	struct selection selection;
	windows_t windows;
	/* With windows: when the trace begins and ends, and how far each stream has come. */
	struct window span;
	struct stream_progress *progress;
	/* By stream. NULL until the span has been found. */
	uint64_t *first_times;
	struct work_options work;
	struct meter meter;
	/* NULL if the decoder's own walkers do the work. */
	struct workers *workers;
};

/* The recording outlives the session, which needs closing even if this fails. */
MUST_CHECK struct hwt_error *session_open(struct session *session,
					  const struct recording *recording,
					  const struct image_search *search,
					  const struct decode_options *options);

void session_close(struct session *session);

/* Takes every stream back to its start, for one more pass. The graph keeps its blocks. */
MUST_CHECK struct hwt_error *session_rewind(struct session *session);

/* Takes the argument of --time. With `relative`, its seconds count from the first sample. */
MUST_CHECK struct hwt_error *session_set_windows(struct session *session, const char *text,
						 bool relative);

/* In place of any others. One that holds all time is no window at all. */
MUST_CHECK struct hwt_error *session_set_window(struct session *session, struct window window);

/*
 * What runs before a stream's first timestamp counts as having run at that time, and never at time
 * 0. It is 0 only if the trace has no time. The first call decodes the ends of every stream.
 */
MUST_CHECK struct hwt_error *session_first_time(struct session *session, size_t stream,
						uint64_t *ns);

/* After any windows are set, and before the first batch. */
MUST_CHECK struct hwt_error *session_share_work(struct session *session,
						const struct work_options *options);

/* An empty batch is the end. It skips flow far from any window, but not all that is outside. */
MUST_CHECK struct hwt_error *session_next_batch(struct session *session, size_t stream,
						struct batch *batch);

/* Adds the gaps that this pass has met so far. The sideband's are the first shard's. */
MUST_CHECK struct hwt_error *session_gaps(const struct session *session, struct gaps *gaps);

/* Only the counts of those. */
struct gap_counts session_count_gaps(const struct session *session);
