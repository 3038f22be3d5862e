/* Trace that cannot be read because no PSB comes before it. */
#pragma once

#include "protocol/pt/segment.h"

/*
 * Counts a queue's stretches that have no PSB, or more bytes before their first than a ring that
 * was overwritten explains. `segments` are the queue's.
 */
uint64_t pt_count_unsynced(const struct recording *recording, const struct trace_queue *queue,
			   const pt_segments_t *segments);
