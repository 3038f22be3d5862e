/* Finds a place in a stream by its time, without decoding the trace before it. */
#pragma once

#include "protocol/coresight/clock.h"
#include "protocol/coresight/frames.h"

/*
 * Moves forward to a place from which all that happens at `ns` or later decodes as it would have.
 * `end` is past the stream's last fragment. False if there is no such place beyond this one.
 */
bool etm_seek(struct unframer *place, const struct etm_fragment *end, const struct etm_clock *clock,
	      uint64_t ns);
