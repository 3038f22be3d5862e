/*
 * Times between sparse timestamps, such as CoreSight's. A cursor tells this clock of each timestamp
 * and of each range of instructions that runs. It guesses just as perf does, so that a window holds
 * the same instructions in every command.
 *
 * From one timestamp the time rises by a unit for ten instructions, but not past the next. As perf
 * cannot look ahead, all of this lags by one timestamp. After a break it does wait for the next,
 * and counts back from it.
 */
#pragma once

#include "flow/flow.h"

enum {
	RANGE_INSTRUCTIONS_A_UNIT = 10
};

enum range_clock_state {
	/* After a break, before anything has needed a time. */
	CLOCK_ADRIFT,
	/* All ranges up to the next timestamp have one time, which is its own or a guess. */
	CLOCK_COUNTED_BACK,
	CLOCK_GUESSED,
	CLOCK_RUNNING,
};

/* In the units of the merge order. */
struct range_clock {
	enum range_clock_state state;
	uint64_t order, next_stamp;
	/* Instructions that have not yet made a whole unit. */
	uint64_t remainder;
	/* The stream's instructions at the last break. */
	uint64_t broken_at;
	/* The start of the fragment. */
	struct trace_time estimate;
	bool has_hardware_time;
};

/* A look through the marks to come, for the timestamp that ends a spell adrift. */
struct stamp_search {
	uint64_t broken_at;
	/* Steps and marks that have been passed. */
	size_t distance;
	enum {
		STAMP_SOUGHT,
		STAMP_FOUND,
		STAMP_OUT_OF_REACH
	} outcome;
	uint64_t order;
};

void stamp_search_batch(struct stamp_search *search, const struct batch *batch, size_t first_step,
			size_t first_mark);

void range_clock_settle(struct range_clock *clock, const struct stamp_search *search);

/* Takes a TIME, an ESTIMATE or a CLOCK_BREAK. It is not adrift at a TIME. */
void range_clock_take(struct range_clock *clock, const struct mark *mark);

/* If the stamps do not convert to nanoseconds, all of a fragment has the time of its start. */
static inline uint64_t range_clock_ns(const struct range_clock *clock, bool order_is_time)
{
	return order_is_time ? clock->order : clock->estimate.ns;
}

static inline void range_clock_pass(struct range_clock *clock, uint64_t instructions)
{
	if (clock->state != CLOCK_RUNNING)
		return;
	clock->remainder += instructions;
	clock->order =
		MIN(clock->next_stamp, clock->order + clock->remainder / RANGE_INSTRUCTIONS_A_UNIT);
	clock->remainder %= RANGE_INSTRUCTIONS_A_UNIT;
}

/* The most instructions that leave the clock below `order`. */
static inline uint64_t range_clock_allowance(const struct range_clock *clock, uint64_t order)
{
	if (clock->state != CLOCK_RUNNING || clock->next_stamp < order)
		return UINT64_MAX;
	if (clock->order >= order)
		return 0;
	return MIN(order - clock->order, UINT32_MAX) * RANGE_INSTRUCTIONS_A_UNIT -
	       clock->remainder - 1;
}
