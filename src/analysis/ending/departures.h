/*
 * A departure is a place at which a thread leaves its own code: for a system call, an interrupt or
 * a fault, or because the trace has no more of it. A thread's end is its last departure. This
 * observer keeps just that one of each thread, and its last fault. They are numbered, so that a
 * second pass (scene.h) can stop at one.
 */
#pragma once

#include "analysis/stacks/calls.h"

enum departure_kind {
	DEPARTURE_SYSTEM_CALL,
	/* Or a fault, if the trace does not tell them apart. */
	DEPARTURE_INTERRUPT,
	DEPARTURE_FAULT,
	/* It left an address filter's range, or tracing was turned off. */
	DEPARTURE_UNTRACED,
	/* A gap begins. */
	DEPARTURE_LOST,
	/* The trace just ends. */
	DEPARTURE_CUT,
};

enum {
	DEPARTURE_FUNCTIONS = 4
};

/* Something that has happened to a thread. */
struct occasion {
	/* Among those of its kind in the thread, from 1. 0 if there is none. */
	uint64_t number;
	/* The thread's by then. */
	uint64_t instructions;
};

struct departure {
	struct occasion when;
	enum departure_kind kind;
	/* By the trace's clock, or 0. The sequence runs through all threads. */
	uint64_t ns, sequence;
	/* The instruction that was to run next. Else the place is the last one that ran. */
	uint64_t address;
	bool has_address, is_unmapped;
	/* As in struct mark. */
	const char *exception;
	/* The innermost first, and NULL beyond the stack. */
	const struct function *functions[DEPARTURE_FUNCTIONS];

	/* The last return to an address that no call had pushed, if it still bears on the stack. */
	struct occasion stray;
	/* If a signal's handler is open that broke in on running code: the departure before it. */
	struct occasion before_handler;
	/* That handler has returned, and this is the system call that follows. */
	bool ends_handler;
	/* Trace was lost later on, so the thread may have come back. */
	bool precedes_loss;
};

struct thread_departures {
	const struct call_thread *thread;
	struct departure last, last_fault;

	/* The rest is for departures.c. */
	struct occasion stray, before_handler;
	bool has_strayed_off_stack, was_replaced, is_over, has_left_user_code;
	size_t handler_depth;
	uint64_t strays;
};

struct departures {
	struct call_observer observer;
	/* Optional. It hears of each departure while the stack is so many frames deep. */
	void (*depart)(struct departures *departures, struct thread_departures *thread,
		       size_t depth);
	/* A trace with no sideband is all of one program, whatever its addresses. */
	bool is_bare;
	uint64_t sequence;
	/* In the order in which they first ran. */
	VECTOR(struct thread_departures *) threads;
};

void departures_init(struct departures *departures, const struct session *session);
void departures_free(struct departures *departures);
