/*
 * Makes samples as perf does for Arm. It thinks in ranges: runs of instructions that end in a
 * branch. A branch has its sample only once the range that it led to has run, with that range's
 * time, and after its instruction samples. An exception is a branch from its return address.
 */
#pragma once

#include "decode/range_clock.h"
#include "perf/branch_ring.h"

/* How the last range was left. */
struct range_exit {
	enum {
		EXIT_NONE,
		EXIT_STRAIGHT_ON,
		/* From here on a sample is owed. */
		EXIT_TRACE_BEGIN,
		EXIT_BRANCH,
		EXIT_EXCEPTION,
	} kind;
	uint32_t flags;
	uint64_t from;
	const struct mapping *mapping;
	struct context context;
	/* Of the instruction at `from`. */
	uint8_t size, isa;

	/* What it truly does to the call stack. */
	uint32_t stack_flags;
	uint64_t return_address;
	bool leaves_frame;
};

struct ranges {
	struct range_clock clock;
	struct range_exit exit;
	/* With EXIT_EXCEPTION: how the range before it ended. */
	struct range_exit interrupted;
	/* The clock has been brought up to the next range, which is waiting for its turn. */
	bool is_due;
	/* A stream that has just got the turn plays a range, whatever the limit. */
	bool has_turn;
	/* For a period of time: its length, and when the next sample is due. 0 after a gap. */
	uint64_t period_ns, deadline;
	/* How many periods had begun at the last sample of cycles. */
	uint64_t cycle_periods;

	/* Trace was lost, and the thread that it resumes in is not known yet. */
	bool after_gap;
	/* For --itrace=l. As in perf it is the trace unit's, whichever threads ran. */
	struct branch_ring ring;
	/* The range whose last instruction has a sample if the ring is cleared. */
	struct range_exit last_range;
	/* When the trace last ended, as against when it resumed. */
	uint64_t end_ns;
};

struct sampler;

void ranges_init(struct sampler *sampler);

/* Gives the sample that perf keeps back until all streams have ended. */
void ranges_finish(struct sampler *sampler);

/* Each returns false when it stops at the limit, to be called again. */
bool ranges_play_steps(struct sampler *sampler, size_t end);
bool ranges_play_mark(struct sampler *sampler, const struct mark *mark);
