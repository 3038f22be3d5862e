#include "protocol/pt/unsynced.h"

#include "protocol/pt/cursor.h"

enum {
	/* The distance between PSBs for a psb_period of 0. */
	LEAST_PERIOD = 2048,
	/* The hardware keeps to its period only roughly. */
	PERIOD_SLACK = 2,
	MEASURED_PERIODS = 8,
};

/* Moves to the next PSB, or else to the end of the last segment. */
static bool reach_psb(struct pt_cursor *cursor)
{
	while (!pt_cursor_seek_psb(cursor))
		if (!pt_cursor_next_segment(cursor))
			return false;
	return true;
}

/* A bare trace does not say what its period is, so the distances after a PSB count too. */
static uint64_t period_from(struct pt_cursor cursor, const struct pt_config *config)
{
	uint64_t period = (uint64_t)LEAST_PERIOD << config->psb_period;

	for (unsigned i = 0; i < MEASURED_PERIODS && cursor.next < cursor.end; i++) {
		uint64_t start = pt_cursor_stream_offset(&cursor);
		cursor.next += PT_PSB_SIZE;
		reach_psb(&cursor);
		period = MAX(period, pt_cursor_stream_offset(&cursor) - start);
	}
	return period;
}

/* Moves past the zeros of a ring that never filled. False if there is nothing else. */
static bool reach_packets(struct pt_cursor *cursor)
{
	while (!pt_cursor_skip_padding(cursor))
		if (!pt_cursor_next_segment(cursor))
			return false;
	return true;
}

/* The segments from `first` to `last` continue each other. A ring can begin anywhere. */
static bool is_unsynced(const struct recording *recording, const struct pt_segment *first,
			const struct pt_segment *last, bool is_ring)
{
	struct pt_cursor cursor = {.last_segment = last};

	pt_cursor_place(&cursor, first, first->bytes.data);
	if (!reach_packets(&cursor))
		return false;

	uint64_t start = pt_cursor_stream_offset(&cursor);
	if (!reach_psb(&cursor))
		return true;

	uint64_t skipped = pt_cursor_stream_offset(&cursor) - start;
	return skipped &&
	       (!is_ring ||
		skipped > PERIOD_SLACK * period_from(cursor, pt_recorded_config(recording)));
}

uint64_t pt_count_unsynced(const struct recording *recording, const struct trace_queue *queue,
			   const pt_segments_t *segments)
{
	uint64_t count = 0;

	/* Their segments have been cut down to what is new, from a PSB on. */
	if (recording->snapshots || recording->aux_samples) {
		vector_for_each(buffer, &queue->buffers) {
			struct pt_segment whole = {buffer->bytes, buffer,
						   .pager = recording->pager};
			count += whole.bytes.size && is_unsynced(recording, &whole, &whole, true);
		}
		return count;
	}
	for (size_t first = 0, end; first < segments->count; first = end) {
		for (end = first + 1; end < segments->count && segments->items[end].continues;)
			end++;
		/* What follows a lost buffer begins anywhere too, and that loss has its own report.
		 */
		count += is_unsynced(recording, &segments->items[first], &segments->items[end - 1],
				     first || !recording->trace_event);
	}
	return count;
}
