#include "decode/meter.h"

#include "protocol/chunks.h"

static bool measure(struct meter *meter, const struct decoder *decoder,
		    const struct workers *workers)
{
	for (size_t i = 0; i < decoder->stream_count; i++) {
		struct stretch_left left = {0, decoder->chunk_ops->stream_size(decoder, i)};
		if (workers)
			workers_narrow(workers, i, &left.start, &left.end);
		/* The stream's end counts as one byte more, as flow follows its last sync point. */
		left.end += left.start < left.end;
		meter->total += left.end - left.start;
		if (!vector_push(&meter->streams, left))
			return false;
	}
	return true;
}

bool meter_take_batch(struct meter *meter, const struct decoder *decoder,
		      const struct workers *workers, size_t stream, const struct batch *batch)
{
	if (!meter->report || !decoder->chunk_ops)
		return true;
	if (!meter->streams.count && !measure(meter, decoder, workers))
		return false;

	struct stretch_left *left = &meter->streams.items[stream];
	if (left->start < left->end) {
		uint64_t reached = batch_is_empty(batch)
					   ? left->end
					   : MIN(MAX(batch->position, left->start), left->end - 1);
		meter->done += reached - left->start;
		left->start = reached;
	}
	meter->report(meter->context,
		      meter->total ? (double)meter->done / (double)meter->total : 1);
	return true;
}

void meter_reset(struct meter *meter)
{
	vector_free(&meter->streams);
	meter->done = meter->total = 0;
}
