#include "decode/session.h"

#include "decode/absent.h"
#include "decode/idle.h"
#include "decode/span.h"
#include "input/perf/injected.h"
#include "protocol/protocols.h"

struct stream_progress {
	/* The last two readings of its clock, as the times of Arm's samples lag by one. */
	uint64_t last_ns, settled_ns;
	/* The windows that it has been sent to. */
	size_t windows_sought;
};

struct hwt_error *session_open(struct session *session, const struct recording *recording,
			       const struct image_search *search,
			       const struct decode_options *options)
{
	*session = (struct session){.recording = recording};

	session->idle = options->need == TRACE_UNWANTED ||
			(options->need == TRACE_OR_ITS_SAMPLES && recording_is_injected(recording));
	struct hwt_error *error = session->idle ? NULL : protocol_require_trace(recording);
	if (!error && options->log.wanted)
		error = debug_log_open(&session->log, protocol_of(recording->kind)->log_file,
				       &options->log);
	if (!error)
		error = history_build(recording, search, &session->history);
	if (error)
		return error;

	session->missing =
		(struct missing_files){.recording = recording, .history = session->history};
	session->graph = graph_new(session->history);
	if (!session->graph)
		return error_no_memory();

	if (session->idle)
		return idle_decoder_open(&session->decoder);

	session->inputs = (struct decoder_inputs){recording, session->history, session->graph,
						  *options, session->log.lines};
	return decoder_open(&session->inputs, &session->decoder);
}

static void forget_gaps(struct session *session)
{
	vector_for_each(watch, &session->watches) {
		gaps_free(&watch->gaps);
		remap_watch_free(&watch->remaps);
	}
	vector_free(&session->watches);
}

void session_close(struct session *session)
{
	forget_gaps(session);
	workers_free(session->workers);
	if (session->decoder)
		session->decoder->ops->close(session->decoder);
	debug_log_close(&session->log);
	graph_free(session->graph);
	if (session->history)
		history_free(session->history);
	missing_files_free(&session->missing);
	vector_free(&session->windows);
	meter_reset(&session->meter);
	free(session->progress);
	free(session->first_times);
}

struct hwt_error *session_rewind(struct session *session)
{
	if (session->idle)
		return NULL;
	forget_gaps(session);
	meter_reset(&session->meter);
	if (session->progress)
		memset(session->progress, 0,
		       session->decoder->stream_count * sizeof(*session->progress));
	workers_free(session->workers);
	session->workers = NULL;

	struct decoder *fresh = NULL;
	struct hwt_error *error = decoder_open(&session->inputs, &fresh);
	if (!fresh)
		return error;
	session->decoder->ops->close(session->decoder);
	session->decoder = fresh;
	return session_share_work(session, &session->work);
}

static struct hwt_error *find_span(struct session *session)
{
	if (session->first_times)
		return NULL;

	session->first_times = calloc(session->decoder->stream_count + 1, sizeof(uint64_t));
	return session->first_times
		       ? span_find(&session->inputs, &session->span, session->first_times)
		       : error_no_memory();
}

struct hwt_error *session_first_time(struct session *session, size_t stream, uint64_t *ns)
{
	struct hwt_error *error = find_span(session);

	*ns = error ? 0 : session->first_times[stream];
	return error;
}

static struct hwt_error *prepare_seeks(struct session *session)
{
	if (!session->span.last)
		return error_new(HWT_ERROR_FORMAT, "%s: the trace has no time",
				 session->recording->path);

	free(session->progress);
	session->progress = calloc(session->decoder->stream_count + 1, sizeof(*session->progress));
	return session->progress ? NULL : error_no_memory();
}

struct hwt_error *session_set_windows(struct session *session, const char *text, bool relative)
{
	const struct recording_origin *origin = &session->recording->origin;
	struct hwt_error *error = NULL;

	if (session->idle)
		session->span = span_of_samples(session->recording);
	else
		error = find_span(session);
	if (error)
		return error;

	/* perf goes by the header, which is empty unless there are ordinary samples. */
	struct window whole = {origin->first_sample_ns, origin->last_sample_ns};
	if (!whole.last || whole.first > whole.last)
		whole = session->span.last ? session->span : (struct window){0};
	error = windows_parse(text, whole, relative ? whole.first : 0, &session->windows);
	return error ? error : prepare_seeks(session);
}

struct hwt_error *session_set_window(struct session *session, struct window window)
{
	session->windows.count = 0;
	if (!window.first && window.last == UINT64_MAX)
		return NULL;
	if (!vector_push(&session->windows, window))
		return error_no_memory();

	struct hwt_error *error = find_span(session);
	return error ? error : prepare_seeks(session);
}

/* Cycles add up from the start, and the rest are not worth the trouble. */
static bool can_cut(const struct session *session)
{
	const struct decode_options *options = &session->inputs.options;

	return session->decoder->chunk_ops && !session->windows.count && !options->cycle_marks &&
	       !options->quick && !session->log.lines;
}

struct hwt_error *session_share_work(struct session *session, const struct work_options *options)
{
	session->work = *options;
	if (!can_cut(session) && options->shard.count)
		return error_new(HWT_ERROR_USAGE, "--shard does not go with --time");
	if (!can_cut(session) ||
	    (options->jobs <= 1 && !options->shard.count && !options->chunk_size))
		return NULL;
	session->workers = workers_new(session->decoder, session->graph, options);
	return session->workers ? NULL : error_no_memory();
}

static void note_progress(struct stream_progress *progress, const struct batch *batch)
{
	vector_for_each(mark, &batch->marks) {
		if (!mark_has_time(mark))
			continue;
		progress->settled_ns = MIN(progress->last_ns, mark->time.ns);
		progress->last_ns = mark->time.ns;
	}
}

/* Time only goes forward, so only the next window needs looking at. */
static struct hwt_error *next_batch_near_window(struct session *session, size_t stream,
						struct batch *batch)
{
	struct decoder *decoder = session->decoder;
	struct stream_progress *progress = &session->progress[stream];
	size_t next = windows_next(&session->windows, progress->settled_ns);

	if (next == session->windows.count) {
		batch->steps.count = batch->marks.count = 0;
		return NULL;
	}
	batch->follows_seek =
		next >= progress->windows_sought &&
		decoder->ops->seek(decoder, stream, session->windows.items[next].first);
	progress->windows_sought = MAX(progress->windows_sought, next + 1);

	struct hwt_error *error = decoder->ops->next_batch(decoder, stream, batch);
	note_progress(progress, batch);
	return error;
}

static bool watch_batch(struct session *session, size_t stream, const struct batch *batch)
{
	while (session->watches.count < session->decoder->stream_count)
		if (!vector_push(&session->watches, (struct gap_watch){.context.cpu = -1}))
			return false;

	struct gap_watch *watch = &session->watches.items[stream];
	watch->first_ns = session->windows.count ? session->first_times[stream] : 0;
	if (!gap_watch_batch(watch, batch, &session->windows, &session->selection))
		return false;

	struct remap_scope scope = {history_remaps(session->history), session->graph,
				    &session->windows, &session->selection};
	if (scope.remaps->all.count &&
	    !remap_watch_batch(&watch->remaps, &scope, batch,
			       &watch->gaps.counts.losses[LOSS_UNSURE_CODE]))
		return false;
	if (batch->is_warm_up)
		gaps_zero(&watch->gaps);
	return true;
}

static struct hwt_error *decode_batch(struct session *session, size_t stream, struct batch *batch)
{
	if (session->workers)
		return workers_next_batch(session->workers, stream, batch);
	if (session->windows.count)
		return next_batch_near_window(session, stream, batch);
	return session->decoder->ops->next_batch(session->decoder, stream, batch);
}

struct hwt_error *session_next_batch(struct session *session, size_t stream, struct batch *batch)
{
	struct hwt_error *error = decode_batch(session, stream, batch);

	if (!error && !watch_batch(session, stream, batch))
		return error_no_memory();
	if (!error &&
	    !meter_take_batch(&session->meter, session->decoder, session->workers, stream, batch))
		return error_no_memory();
	if (error || likely(!session->log.lines))
		return error;
	return debug_log_batch(&session->log, session->graph, stream, batch);
}

static void count_known_gaps(const struct session *session, struct gap_counts *counts)
{
	if (session->work.shard.index)
		return;
	gaps_count_sideband(counts, session->recording, &session->windows);
	for (size_t i = 0; i < LOSS_KINDS; i++)
		counts->losses[i] += session->decoder->losses[i];
}

struct gap_counts session_count_gaps(const struct session *session)
{
	struct gap_counts counts = {0};

	count_known_gaps(session, &counts);
	vector_for_each(watch, &session->watches)
		gap_counts_add(&counts, &watch->gaps.counts);
	return counts;
}

struct hwt_error *session_gaps(const struct session *session, struct gaps *gaps)
{
	if (!session->decoder || session->idle)
		return NULL;

	count_known_gaps(session, &gaps->counts);
	vector_for_each(watch, &session->watches)
		if (!gaps_add(gaps, &watch->gaps))
			return error_no_memory();
	return gaps_find_absent(gaps, session) ? NULL : error_no_memory();
}
