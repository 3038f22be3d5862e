/* Lines a queue's buffers up as one stream, without what snapshots and samples repeat. */
#pragma once

#include "protocol/pt/config.h"

struct pt_segment {
	/* Not empty. */
	struct bytes bytes;
	const struct trace_buffer *buffer;
	/* The bytes of the stream before it. */
	uint64_t stream_offset;
	/* It goes on where the one before stopped, so the walker's state holds. */
	bool continues;
	struct pager *pager;
	/* Without time, and if any code was replaced: the moments between which it ran. */
	moment_t since, until;
};

typedef VECTOR(struct pt_segment) pt_segments_t;

/* False when memory runs out. */
MUST_CHECK bool pt_find_segments(const struct recording *recording, const struct trace_queue *queue,
				 pt_segments_t *segments);

/* The TSC in the status that follows a PSB. False if it has none, or a guest's, which is offset. */
bool pt_read_stamp(struct bytes at_psb, uint64_t *tsc);
