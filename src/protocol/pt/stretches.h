/*
 * Dates the segments of a trace without time by the order of the records. An AUX record follows
 * the bytes that it announces, so they ran between it and the one before.
 */
#pragma once

#include "process/remaps.h"
#include "protocol/pt/segment.h"

struct pt_aux_end {
	const struct trace_queue *queue;
	uint64_t ring_offset;
	moment_t record;
};

/* By queue, then by offset. */
typedef VECTOR(struct pt_aux_end) pt_aux_ends_t;

/* Each is false when memory runs out. */

MUST_CHECK bool pt_find_aux_ends(const struct recording *recording, pt_aux_ends_t *ends);

/* Sets each segment's `since` and `until`, and splits those in which code was replaced. */
MUST_CHECK bool pt_date_segments(const struct recording *recording, const struct remaps *remaps,
				 const pt_aux_ends_t *ends, const struct trace_queue *queue,
				 pt_segments_t *segments);
