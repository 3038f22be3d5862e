/*
 * Converts between a hardware counter and perf's clock, by the kernel's multiply-and-shift rule. A
 * recording has one timebase, which timebase_ns() and timebase_ticks() apply in either direction.
 */
#pragma once

#include <stdint.h>

struct timebase {
	uint64_t zero;
	/* Never 0. */
	uint32_t mult;
	/* At most 32. */
	uint32_t shift;
	/* A counter narrower than 64 bits is widened around `epoch`. A mask of 0 is full width. */
	uint64_t epoch;
	uint64_t mask;
};

/* For a counter that is in nanoseconds already. */
#define TIMEBASE_NS ((struct timebase){.mult = 1})

#define TIMEBASE_MAX_HZ UINT64_C(100000000000)

/* For a counter that starts at time 0. `hz` is from 1 to TIMEBASE_MAX_HZ. */
static inline struct timebase timebase_of_rate(uint64_t hz)
{
	for (uint32_t shift = 32;; shift--) {
		uint64_t mult = ((UINT64_C(1000000000) << shift) + hz / 2) / hz;
		if (mult <= UINT32_MAX)
			return (struct timebase){.mult = (uint32_t)mult, .shift = shift};
	}
}

static inline uint64_t timebase_duration_ns(const struct timebase *base, uint64_t ticks)
{

	uint64_t high = ticks >> base->shift;
	uint64_t low = ticks - (high << base->shift);
	return high * base->mult + ((low * base->mult) >> base->shift);
}

static inline uint64_t timebase_ns(const struct timebase *base, uint64_t ticks)
{
	if (base->mask)
		ticks = base->epoch + ((ticks - base->epoch) & base->mask);
	return base->zero + timebase_duration_ns(base, ticks);
}

/* The ticks in a duration, rounded down. */
static inline uint64_t timebase_ticks_in(const struct timebase *base, uint64_t ns)
{
	return ((ns / base->mult) << base->shift) + ((ns % base->mult) << base->shift) / base->mult;
}

/* The counter at a time, rounded down. */
static inline uint64_t timebase_ticks(const struct timebase *base, uint64_t ns)
{
	return timebase_ticks_in(base, ns - base->zero);
}
