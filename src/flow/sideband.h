/*
 * Places trace among the sideband's records. A decoder passes its clock to sideband_moment_at(),
 * and so learns which of the records have taken effect.
 */
#pragma once

#include "input/recording.h"

/* The hardware counter at a record. 0 for one without time, which precedes everything. */
static inline uint64_t sideband_ticks(const struct recording *recording, moment_t record)
{
	uint64_t time = recording->sideband.items[record].time;
	return time ? timebase_ticks(&recording->timebase, time) : 0;
}

/* The moment, not before `earliest`, at which all records up to a counter value have happened. */
moment_t sideband_moment_at(const struct recording *recording, moment_t earliest, uint64_t ticks);

/*
 * The merge order of a stream that has no time and belongs at a moment. Streams at the same moment
 * follow one another.
 */
static inline uint64_t sideband_timeless_order(moment_t moment, size_t stream)
{
	return (uint64_t)moment << 32 | (uint32_t)stream;
}
