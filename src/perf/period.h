/* Decides which instructions get a sample: one in so many, or one in so many ticks. */
#pragma once

#include "base/timebase.h"
#include "perf/itrace.h"

struct period {
	/* In instructions, or in ticks and then a power of two. */
	uint64_t length;
	bool in_ticks;
	/* Instructions up to and with the next one to sample. 0 when that is still to work out. */
	uint64_t countdown;
	uint64_t since_sample;

	/* The last reading of the clock, plus a tick for each instruction since. */
	uint64_t ticks;
	/* The start of the last period that has had its sample. */
	uint64_t served;
	/* The trace has been on since that period, so a later one has been reached by running. */
	bool unbroken;
};

void period_init(struct period *period, const struct itrace *itrace, const struct timebase *base);

void period_work_out(struct period *period);

static inline uint64_t period_countdown(struct period *period)
{
	if (!period->countdown)
		period_work_out(period);
	return period->countdown;
}

/* `count` is at most the countdown. */
static inline void period_pass(struct period *period, uint64_t count)
{
	period->countdown -= count;
	period->since_sample += count;
	period->ticks += count;
}

/* In ticks, perf looks at the clock afresh for each block. */
static inline void period_end_block(struct period *period)
{
	if (period->in_ticks)
		period->countdown = 0;
}

/* After the countdown has run out. Returns the instructions that the sample stands for. */
uint64_t period_take_sample(struct period *period);
