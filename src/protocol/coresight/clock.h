/*
 * Gives Arm's trace its time, for both the order of the decode and the samples. A fragment's time
 * comes from its timestamps if they convert to the kernel's clock, and otherwise from its AUX
 * record. Timestamps on another clock then still order the events within one such time. Resolve
 * each fragment once, and then ask etm_clock_at() for each of its timestamps.
 */
#pragma once

#include "flow/flow.h"
#include "protocol/coresight/frames.h"

enum time_source {
	TIME_FROM_NOWHERE,
	TIME_FROM_RECORD,
	/* And ordered by timestamps. */
	TIME_FROM_RECORD_AND_STAMPS,
	TIME_FROM_STAMPS,
	TIME_SOURCES,
};

struct etm_clock {
	const struct recording *recording;
	/* Timestamps convert, so the order is the time itself. */
	bool converts;
	struct timebase timebase;
	/* Otherwise it is a record's place, and below that this many bits of timestamp. */
	unsigned stamp_bits;
};

/* How one fragment is timed. */
struct fragment_time {
	enum time_source source;
	/* Its first timestamp is not 0. */
	bool has_stamps;
	/* Holds until a timestamp says more. */
	struct trace_time start;
};

/* `trust_stamps` says that they are on the kernel's clock, whatever the recording says. */
struct etm_clock etm_clock_for(const struct recording *recording, bool trust_stamps);

struct fragment_time etm_clock_resolve(const struct etm_clock *clock,
				       const struct etm_fragment *fragment);

static inline struct trace_time etm_clock_at(const struct etm_clock *clock,
					     const struct fragment_time *fragment, uint64_t stamp)
{
	if (clock->converts) {
		uint64_t ns = timebase_ns(&clock->timebase, stamp);
		return (struct trace_time){ns, ns};
	}
	uint64_t mask = (UINT64_C(1) << clock->stamp_bits) - 1;
	return (struct trace_time){fragment->start.order | (stamp & mask), fragment->start.ns};
}

/* Flow with a lower order comes before this sideband record. */
uint64_t etm_clock_record_order(const struct etm_clock *clock, moment_t record);

bool etm_source_has_stamps(const struct etm_source *source);

/*
 * Moves forward to a place from which all that happens at `ns` or later decodes as it would have.
 * `end` is past the stream's last fragment. False if there is no such place beyond this one.
 */
bool etm_seek(struct unframer *place, const struct etm_fragment *end, const struct etm_clock *clock,
	      uint64_t ns);
