/*
 * Each thread's calls as spans that nest, outermost first, for outputs that keep every call.
 *
 * Callers from before the trace are learnt only as it returns to them, yet they have to begin
 * before all that they hold. So the trace is followed twice, and the first time only looks for
 * them.
 */
#pragma once

#include "analysis/stacks/calls.h"

#define UNTIMED_NOTICE "the trace has no fine time, so each thread's axis counts its instructions"

/* A call, or the part of one between two switches of stack. */
struct call_span {
	const struct function *function;
	struct clocks start;
	/* From 1, in the order in which they are begun. The outermost's parent is 0. */
	uint64_t id, parent;
	/* The outermost's is 1. */
	uint32_t depth;
	bool is_guessed, is_resumed;
};

/* An output's own struct begins with this one. `thread` is an index into `calls.threads`. */
struct call_timeline {
	/* Optional. It can come late, but never after what the span holds. */
	void (*begin)(struct call_timeline *timeline, uint32_t thread,
		      const struct call_span *span);
	void (*end)(struct call_timeline *timeline, uint32_t thread, const struct call_span *span,
		    struct clocks now, enum call_end how);
	void (*gap)(struct call_timeline *timeline, uint32_t thread, const struct call_gap *gap);
	/* What is left out. With 0, nothing. A fault is never left out. */
	uint64_t min_duration;
	uint32_t max_depth;
	/* Set by the output to end the decode. call_timeline_follow() hands it on. */
	struct hwt_error *error;

	/* From the survey: all threads, with their last names, and all functions. */
	struct calls calls;
	bool is_timed;
	/* On the axis. */
	uint64_t first_position;
	uint64_t span_count;
	VECTOR(struct thread_lane) lanes;
};

/* In nanoseconds, or in instructions. */
static inline uint64_t call_timeline_position(const struct call_timeline *timeline,
					      struct clocks clocks)
{
	return timeline->is_timed ? clocks.ns : clocks.instructions;
}

/* The first pass, which calls nothing back. It fails if there would be no span. */
MUST_CHECK struct hwt_error *call_timeline_survey(struct call_timeline *timeline,
						  struct session *session);

/* The second pass. */
MUST_CHECK struct hwt_error *call_timeline_follow(struct call_timeline *timeline,
						  struct session *session);

void call_timeline_free(struct call_timeline *timeline);

/* One word. */
const char *call_end_name(enum call_end how);
