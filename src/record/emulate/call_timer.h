/*
 * Times one emulated thread's calls of the trigger's function, by the model that reports use, and
 * fires the trigger. It listens to the thread's tracer, so a snapshot ends right at the call.
 */
#pragma once

#include "record/emulate/tracer.h"

/* How things stood as a call began. */
struct timed_call {
	uint64_t start, spent_ns, delivered, pauses;
	/* It began in another process, or before the trace was enabled. */
	bool lacks_start;
};

/* Fill in from `capture` to `tid`, and call call_timer_attach(). */
struct call_timer {
	struct call_listener listener;
	struct capture *capture;
	/* Takes the snapshot, and passes the trigger to capture_fire(). */
	void (*save)(void *owner, struct trigger trigger);
	void *owner;
	int32_t pid, tid;

	/* The owner keeps these up: bytes of trace so far, and the end of those that were dropped.
	 */
	uint64_t delivered, dropped_up_to;
	/* And how often the trace was disabled. */
	uint64_t pauses;

	struct tracer *tracer;
	VECTOR(struct timed_call) open;
	/* The call that is about to fire. */
	struct timed_call slow;
	struct trigger trigger;
};

void call_timer_attach(struct call_timer *timer, struct tracer *tracer);
void call_timer_free(struct call_timer *timer);
