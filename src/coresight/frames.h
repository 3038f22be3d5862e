/* Takes one source's bytes out of CoreSight's 16-byte frames, a piece at a time. */
#pragma once

#include "input/etm.h"

/* A plain value, so a copy can look ahead. */
struct unframer {
	const struct etm_fragment *fragment;
	/* How many of its bytes have been read. */
	size_t position;
	/* The source that the next frame's first bytes belong to. 0 if none is known. */
	uint8_t current_id;
};

enum {
	UNFRAME_MIN_ROOM = 64
};

static inline struct unframer unframer_of(const struct etm_fragment *fragment)
{
	return (struct unframer){.fragment = fragment};
}

/*
 * Fills `out` with the source's next bytes, and returns how many. That is 0 only at the end.
 * `room` is at least UNFRAME_MIN_ROOM, and all of it may be written to.
 */
size_t unframe(struct unframer *unframer, uint8_t *out, size_t room);
