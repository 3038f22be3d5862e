#include "protocol/pt/stretches.h"

#include "input/perf/queues.h"
#include "protocol/pt/packet.h"

static int compare_ends(const void *left, const void *right)
{
	const struct pt_aux_end *a = left, *b = right;

	if (a->queue != b->queue)
		return COMPARE(a->queue, b->queue);
	return a->ring_offset != b->ring_offset ? COMPARE(a->ring_offset, b->ring_offset)
						: COMPARE(a->record, b->record);
}

bool pt_find_aux_ends(const struct recording *recording, pt_aux_ends_t *ends)
{
	/* The offsets of a ring that overwrites itself need not be those of its snapshots. */
	for (moment_t i = 0; !recording->snapshots && i < recording->sideband.count; i++) {
		if (recording_record_type(recording, i) != PERF_RECORD_AUX)
			continue;
		struct record aux;
		recording_record(recording, i, &aux);
		struct pt_aux_end end = {perf_queue_of_aux(recording, &aux),
					 aux.aux.offset + aux.aux.size, i};
		if (end.queue && aux.aux.size && !vector_push(ends, end))
			return false;
	}
	vector_sort(ends, compare_ends);
	return true;
}

/* The first of the queue's that ends beyond an offset, or NULL. */
static const struct pt_aux_end *end_after(const pt_aux_ends_t *ends,
					  const struct trace_queue *queue, uint64_t ring_offset)
{
	struct pt_aux_end wanted = {queue, ring_offset, UINT32_MAX};
	size_t low = 0, high = ends->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (compare_ends(&ends->items[middle], &wanted) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low < ends->count && ends->items[low].queue == queue ? &ends->items[low] : NULL;
}

/* With no AUX record there is still the place in the file, if the sideband has kept that order. */
static moment_t moment_of_buffer(const struct recording *recording,
				 const struct trace_buffer *buffer)
{
	moment_t count = recording->sideband.count;
	bool in_file_order = !vector_last(&recording->sideband)->time && !recording->jitdumps.count;

	return in_file_order ? MIN(buffer->records_before, count) : count;
}

/* Neighbours with no remap in either are one again, as a packet could lie across the cut. */
static bool add_piece(pt_segments_t *pieces, const struct remaps *remaps, struct pt_segment piece)
{
	struct pt_segment *last = pieces->count ? vector_last(pieces) : NULL;

	if (!last || last->buffer != piece.buffer ||
	    (piece.until != last->until &&
	     remaps_first_from(remaps, last->since) != remaps_first_from(remaps, piece.until)))
		return vector_push(pieces, piece);
	last->bytes.size += piece.bytes.size;
	last->until = piece.until;
	return true;
}

bool pt_date_segments(const struct recording *recording, const struct remaps *remaps,
		      const pt_aux_ends_t *ends, const struct trace_queue *queue,
		      pt_segments_t *segments)
{
	pt_segments_t pieces = {0};
	moment_t since = 0, until = 0;

	vector_for_each(segment, segments) {
		const struct trace_buffer *buffer = segment->buffer;
		uint64_t start = buffer->ring_offset + (segment->bytes.data - buffer->bytes.data);

		for (size_t at = 0, size; at < segment->bytes.size; at += size) {
			const struct pt_aux_end *end = end_after(ends, queue, start + at);
			size = segment->bytes.size - at;
			if (end && size > PT_MAX_BUFFER_PADDING &&
			    end->ring_offset - (start + at) < size - PT_MAX_BUFFER_PADDING)
				size = end->ring_offset - (start + at);

			moment_t moment = end ? end->record : moment_of_buffer(recording, buffer);
			if (moment > until) {
				since = until;
				until = moment;
			}
			struct pt_segment piece = *segment;
			piece.bytes = (struct bytes){segment->bytes.data + at, size};
			piece.stream_offset += at;
			piece.continues |= at > 0;
			piece.since = since;
			piece.until = until;
			if (!add_piece(&pieces, remaps, piece)) {
				vector_free(&pieces);
				return false;
			}
		}
	}
	vector_free(segments);
	*segments = pieces;
	return true;
}
