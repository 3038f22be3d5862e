/* Converts between a hardware counter and perf's clock, by the kernel's multiply-and-shift rule. */
#pragma once

#include <stdint.h>

struct timebase {
	uint64_t zero;
	/* Never 0. */
	uint32_t mult;
	/* At most 32. */
	uint32_t shift;
	/* A counter narrower than 64 bits is widened around `epoch`. A mask of 0 means full width.
	 */
	uint64_t epoch;
	uint64_t mask;
};

/* For a counter that is in nanoseconds already. */
#define TIMEBASE_NS ((struct timebase){.mult = 1})

static inline uint64_t timebase_ns(const struct timebase *base, uint64_t ticks)
{
	if (base->mask)
		ticks = base->epoch + ((ticks - base->epoch) & base->mask);

	uint64_t high = ticks >> base->shift;
	uint64_t low = ticks - (high << base->shift);
	return base->zero + high * base->mult + ((low * base->mult) >> base->shift);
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
