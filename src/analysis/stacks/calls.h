/*
 * Follows every thread's call stack through a recording. calls_follow() merges the streams, applies
 * the rules of stack.h to each branch, and tells an observer (observer.h) as frames come and go.
 * Each thread's events are in order and nest. Different threads' are only roughly in order.
 */
#pragma once

#include "analysis/stacks/observer.h"
#include "decode/range_clock.h"
#include "decode/session.h"

#define MODELLED_TIME_NOTICE                                                                       \
	"the trace is emulated: its times are 1 ns an instruction, plus the time in system calls"

/* What a thread's nanoseconds count. */
enum call_clock {
	CLOCK_OF_TRACE,
	/* Only the time in system calls, for the model of an emulated trace. It starts at 0. */
	CLOCK_OF_SYSTEM_CALLS,
	/* No nanoseconds, but the cycles that the trace counts while the thread is seen to run. */
	CLOCK_OF_CYCLES,
	/* They stay 0. */
	CLOCK_STOPPED,
};

/* What is left after a run. A zeroed one is ready for it. */
struct calls {
	enum call_clock clock;
	/* Inlined calls get frames too: all of them, or else those that function_is_named() so. */
	bool inlines_all;
	const char *inlines_named;
	struct functions functions;
	VECTOR(struct call_thread *) threads;
	struct table threads_by_id;
	struct inlined_code *inlined;
};

/* If not, the trace has no time or only the kernel's, and views measure in instructions. */
static inline bool calls_are_timed(const struct session *session)
{
	return session->decoder->has_fine_time;
}

/* The one that reports go by. */
static inline enum call_clock calls_clock_of_durations(const struct session *session)
{
	return calls_are_timed(session) && recording_is_emulated(session->recording)
		       ? CLOCK_OF_SYSTEM_CALLS
		       : CLOCK_OF_TRACE;
}

/* With that clock: in nanoseconds, which can be the model's, or if untimed in instructions. */
static inline uint64_t calls_duration(const struct session *session, struct clocks spent)
{
	return calls_are_timed(session) && !recording_is_emulated(session->recording)
		       ? spent.ns
		       : spent.ns + spent.instructions;
}

/* `script` gives Arm's return the time of the range after it, which can be so much later. */
static inline uint64_t calls_window_slack(const struct session *session)
{
	return session->decoder->has_sparse_time
		       ? BLOCK_MAX_INSTRUCTIONS / RANGE_INSTRUCTIONS_A_UNIT + 1
		       : 0;
}

/* Honours the session's selection and call. Every frame that is entered is left in the end. */
MUST_CHECK struct hwt_error *calls_follow(struct calls *calls, struct session *session,
					  struct call_observer *observer);

/* One more pass, from the start. Its threads and functions have the same indices. */
MUST_CHECK struct hwt_error *calls_follow_again(struct calls *earlier, struct session *session,
						struct call_observer *observer);

void calls_free(struct calls *calls);
