#include "protocol/coresight/streams.h"

#include <inttypes.h>
#include <stdio.h>

#include "protocol/coresight/cuts.h"
#include "protocol/coresight/frames.h"
#include "protocol/coresight/metadata.h"
#include "protocol/coresight/sync.h"

/* A fragment on its way to a stream. */
struct share {
	/* The same for all fragments of a stream, and rising from one stream to the next. */
	uint64_t stream;
	size_t sequence;
	int32_t tid;
	struct etm_fragment fragment;
};

struct sorter {
	const struct recording *recording;
	VECTOR(struct share) shares;
	/* The ids that frames name and no source has. */
	bool stray_ids[ETM_ID_COUNT];
	/* Unframed bytes for which there is no source. */
	uint64_t stray_bytes;
	uint64_t *losses;
};

static bool has_sideband(const struct recording *recording)
{
	return recording->trace_event;
}

static bool feeds(const struct recording *recording, const struct etm_source *source,
		  const struct trace_queue *queue)
{
	size_t index = source - etm_sources_of(recording)->items;
	const struct etm_queue_config *config = queue->config;
	return index < 64 && config->source_mask >> index & 1;
}

/* Outside perf.data. A source without an id stands for all that no other source has. */
static const struct etm_source *listed_source(const struct recording *recording,
					      const struct etm_cut *cut, uint8_t id)
{
	const struct etm_source *any = NULL;
	vector_for_each(source, etm_sources_of(recording)) {
		if (!feeds(recording, source, cut->queue))
			continue;
		if (source->trace_id == id || cut->fragment.framing == FRAMING_NONE)
			return source;
		if (!source->trace_id && !any)
			any = source;
	}
	return any;
}

/* In perf.data. A CPU's ring gets all that its sink took in, and ids repeat from sink to sink. */
static const struct etm_source *recorded_source(const struct recording *recording,
						const struct etm_cut *cut, uint8_t id)
{
	const struct etm_source *own = etm_setup_source_of(recording, cut->cpu);
	if (cut->fragment.framing == FRAMING_NONE)
		return cut->cpu < 0 && etm_sources_of(recording)->count
			       ? etm_sources_of(recording)->items
			       : own;
	if (own && own->trace_id == id)
		return own;
	bool sink_known = own && own->trace_id;
	vector_for_each(source, etm_sources_of(recording)) {
		if (source->trace_id == id && (!sink_known || source->sink == own->sink))
			return source;
	}
	return NULL;
}

static void address_share(const struct recording *recording, const struct trace_queue *queue,
			  struct share *share)
{
	uint64_t queue_index = queue - recording->queues.items;
	uint64_t source_index = share->fragment.source - etm_sources_of(recording)->items;
	share->tid = -1;
	if (!has_sideband(recording)) {
		share->stream = queue_index << 16 | source_index << 8 | share->fragment.trace_id;
	} else if (recording->per_cpu) {
		share->stream = source_index;
	} else {
		share->stream = queue_index;
		share->tid = queue->tid;
	}
}

/* Gives the cut's bytes to the source with this id, or for unframed ones, to their only source. */
static bool add_share(struct sorter *sorter, const struct etm_cut *cut, uint8_t id)
{
	const struct recording *recording = sorter->recording;
	const struct etm_source *source = has_sideband(recording)
						  ? recorded_source(recording, cut, id)
						  : listed_source(recording, cut, id);
	if (!source) {
		/* Outside perf.data it can well be an STM's, or that of a source not asked for. */
		sorter->losses[LOSS_UNKNOWN_SOURCE] += has_sideband(recording);
		if (id)
			sorter->stray_ids[id] = true;
		else
			sorter->stray_bytes += cut->fragment.bytes.size;
		return true;
	}
	struct share share = {.sequence = sorter->shares.count, .fragment = cut->fragment};
	share.fragment.source = source;
	share.fragment.trace_id = id ? id : source->trace_id;
	/* The AUX record names the thread of one CPU, and a sink can have the trace of several. */
	if (recording->per_cpu && source->cpu != cut->cpu)
		share.fragment.tid = -1;
	sorter->losses[LOSS_UNSYNCED] += etm_never_synchronizes(&share.fragment);
	address_share(recording, cut->queue, &share);
	return vector_push(&sorter->shares, share);
}

static bool share_out(struct sorter *sorter, struct etm_cut cut)
{
	struct etm_fragment *fragment = &cut.fragment;
	fragment->pager = sorter->recording->pager;
	if (fragment->framing == FRAMING_NONE)
		return !fragment->bytes.size || add_share(sorter, &cut, 0);

	while (fragment->bytes.size) {
		struct frame_survey survey;
		struct reader rest = reader_of(fragment->bytes);
		fragment->bytes = read_bytes(&rest, frames_survey(fragment, &survey));
		if (!survey.count && !etm_is_padding(fragment->pager, fragment->bytes))
			sorter->losses[LOSS_UNSYNCED]++;
		for (size_t i = 0; i < survey.count; i++) {
			if (!add_share(sorter, &cut, survey.ids[i]))
				return false;
		}
		fragment->file_offset += fragment->bytes.size;
		fragment->bytes = read_bytes(&rest, rest.left);
	}
	return true;
}

static struct hwt_error *share_whole_buffers(struct sorter *sorter)
{
	vector_for_each(queue, &sorter->recording->queues) {
		const struct etm_queue_config *config = queue->config;

		vector_for_each(buffer, &queue->buffers) {
			struct etm_fragment fragment = {
				.bytes = buffer->bytes,
				.file_offset = buffer->file_offset,
				.framing = config->framing,
				.tid = -1,
				.record = (moment_t)sorter->recording->sideband.count,
			};
			if (!share_out(sorter,
				       (struct etm_cut){.fragment = fragment, .queue = queue}))
				return error_no_memory();
		}
	}
	return NULL;
}

/* Consumes the warning. */
static struct hwt_error *warn(etm_streams_t *streams, struct hwt_error *warning)
{
	if (warning->code != HWT_ERROR_NO_MEMORY && vector_push(&streams->warnings, warning))
		return NULL;
	error_free(warning);
	return error_no_memory();
}

static struct hwt_error *share_cuts(struct sorter *sorter, etm_streams_t *streams)
{
	struct etm_cuts cuts;
	struct hwt_error *error = etm_cut_buffers(sorter->recording, &cuts);
	for (size_t i = 0; !error && i < cuts.list.count; i++) {
		if (!share_out(sorter, cuts.list.items[i]))
			error = error_no_memory();
	}
	vector_free(&cuts.list);
	if (error || !cuts.missing)
		return error;
	return warn(streams,
		    error_new(HWT_ERROR_FORMAT,
			      "%s: %" PRIu64 " bytes of trace that its AUX records announce "
			      "were not saved",
			      sorter->recording->path, cuts.missing));
}

static struct hwt_error *warn_of_strays(const struct sorter *sorter, etm_streams_t *streams)
{
	const char *path = sorter->recording->path;
	char ids[ETM_ID_COUNT * sizeof(", 0x00")];
	size_t length = 0;
	for (unsigned id = 0; id < ETM_ID_COUNT; id++) {
		if (sorter->stray_ids[id])
			length += snprintf(ids + length, sizeof(ids) - length, "%s%#x",
					   length ? ", " : "", id);
	}
	struct hwt_error *error = NULL;
	if (length)
		error = warn(streams,
			     error_new(HWT_ERROR_FORMAT,
				       "%s: skipped the trace under ID %s, which belongs to "
				       "no known instruction trace unit",
				       path, ids));
	if (error || !sorter->stray_bytes)
		return error;
	return warn(streams,
		    error_new(HWT_ERROR_FORMAT,
			      "%s: skipped %" PRIu64
			      " bytes of trace from a trace unit that it does not describe",
			      path, sorter->stray_bytes));
}

static int compare_shares(const void *left, const void *right)
{
	const struct share *a = left, *b = right;
	return a->stream != b->stream ? COMPARE(a->stream, b->stream)
				      : COMPARE(a->sequence, b->sequence);
}

static struct hwt_error *form_streams(struct sorter *sorter, etm_streams_t *streams)
{
	vector_sort(&sorter->shares, compare_shares);
	vector_for_each(share, &sorter->shares) {
		bool first = share == sorter->shares.items || share->stream != share[-1].stream;
		if ((first && !vector_push(streams, (struct etm_stream){.tid = share->tid})) ||
		    !vector_push(&vector_last(streams)->fragments, share->fragment))
			return error_no_memory();
	}
	return NULL;
}

static void line_up(struct etm_stream *stream)
{
	uint64_t offset = 0;
	moment_t since = 0;

	vector_for_each(fragment, &stream->fragments) {
		if (fragment > stream->fragments.items && fragment[-1].record < fragment->record)
			since = fragment[-1].record;
		fragment->since = MIN(since, fragment->record);
		fragment->stream_offset = offset;
		offset += fragment->bytes.size;
	}
}

struct hwt_error *etm_find_streams(const struct recording *recording, etm_streams_t *streams)
{
	*streams = (etm_streams_t){0};
	struct sorter sorter = {.recording = recording, .losses = streams->losses};
	struct hwt_error *error = has_sideband(recording) ? share_cuts(&sorter, streams)
							  : share_whole_buffers(&sorter);
	if (!error)
		error = form_streams(&sorter, streams);
	if (!error)
		error = warn_of_strays(&sorter, streams);
	/* A file that is not whole can end before a sync, and has a warning that covers it. */
	if (recording->is_partial)
		streams->losses[LOSS_UNSYNCED] = 0;
	vector_free(&sorter.shares);
	vector_for_each(stream, streams)
		line_up(stream);
	return error;
}

void etm_streams_free(etm_streams_t *streams)
{
	vector_for_each(stream, streams)
		vector_free(&stream->fragments);
	vector_free(streams);
	vector_for_each(warning, &streams->warnings)
		error_free(*warning);
	vector_free(&streams->warnings);
}
