/*
 * The two counters that perf keeps between samples. A period decides which instructions get a
 * sample: one in so many, or one in so many ticks. A protocol's rules count instructions off it,
 * and make a sample when it runs out. The other gives each sample the instructions and cycles since
 * the last one of its kind that had them, for the ipc field.
 */
#pragma once

#include "base/timebase.h"
#include "perf/itrace.h"
#include "perf/sample.h"

struct ipc_count {
	uint64_t instructions, cycles;
};

struct ipc {
	/* Any sample takes the latest count, whether or not that was made at its instruction. */
	bool approximate;
	/* The hardware counts cycles, so they are known only where it says. */
	bool counted;
	/* The latest count holds at the branch that comes next. */
	bool exact;
	/* The latest count, and the latest that held at a point which can have a sample. */
	uint64_t latest, settled;
	/* A count follows its instruction, so the next sample has that place's figures. */
	bool lags;
	/* Before the current block, or if counts lag, at the latest. */
	uint64_t instructions;
	struct ipc_count told[SAMPLE_EVENT];
};

void ipc_take_mark(struct ipc *ipc, const struct mark *mark);

/* At a point that can have a sample. */
static inline void ipc_arrive(struct ipc *ipc)
{
	if (ipc->exact)
		ipc->settled = ipc->latest;
}

/* Since the last sample of a kind that had them. 0 if they are not known here. */
uint64_t ipc_cycles(const struct ipc *ipc, enum sample_kind kind);

/* `ran` instructions of the current block have run, the sample's own among them. */
void ipc_stamp(struct ipc *ipc, struct sample *sample, unsigned ran);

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
