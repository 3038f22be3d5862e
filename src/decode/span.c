#include "decode/span.h"

#include "protocol/protocols.h"

/* Returns the batch's first time, or 0. */
static uint64_t widen(struct window *span, const struct batch *batch)
{
	uint64_t first = 0;

	vector_for_each(mark, &batch->marks) {
		if (!mark_has_time(mark))
			continue;
		span->first = MIN(span->first, mark->time.ns);
		span->last = MAX(span->last, mark->time.ns);
		first = first ? first : mark->time.ns;
	}
	return first;
}

static struct hwt_error *cover_stream(struct decoder *decoder, size_t stream, struct batch *batch,
				      struct window *span, uint64_t *first_time)
{
	do {
		struct hwt_error *error = decoder->ops->next_batch(decoder, stream, batch);
		if (error)
			return error;
		uint64_t first = widen(span, batch);
		if (first && !*first_time) {
			decoder->ops->seek(decoder, stream, UINT64_MAX);
			*first_time = first;
		}
	} while (!batch_is_empty(batch));
	return NULL;
}

struct hwt_error *span_find(const struct decoder_inputs *inputs, struct window *span,
			    uint64_t *first_times)
{
	struct decoder *decoder;
	struct batch batch = {0};
	struct hwt_error *error = decoder_open(inputs, &decoder);
	if (error)
		return error;

	*span = (struct window){UINT64_MAX, 0};
	for (size_t stream = 0; !error && decoder->timed && stream < decoder->stream_count;
	     stream++)
		error = cover_stream(decoder, stream, &batch, span, &first_times[stream]);
	for (size_t stream = 0; span->last && stream < decoder->stream_count; stream++)
		if (!first_times[stream])
			first_times[stream] = span->first;
	batch_free(&batch);
	decoder->ops->close(decoder);
	return error;
}

struct window span_of_samples(const struct recording *recording)
{
	struct window span = {UINT64_MAX, 0};

	for (moment_t i = 0; i < recording->sideband.count; i++) {
		uint64_t ns = recording->sideband.items[i].time;
		if (ns && recording_record_type(recording, i) == PERF_RECORD_SAMPLE)
			span = (struct window){MIN(span.first, ns), ns};
	}
	return span;
}
