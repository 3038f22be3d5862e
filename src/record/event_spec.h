/*
 * Parses the arguments of -e, as in
 * {intel_pt/cyc/,branch-misses/period=1000/}:u,sched:sched_switch, into a list of events with their
 * terms and modifiers. It checks only the syntax. Whether an event or a term exists is for the
 * hardware's or the emulator's plan to say, and each looks terms up with event_spec_term().
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/vector.h"

struct event_term {
	/* `config` and its like are terms too. */
	const char *name;
	/* 1 if none was given. */
	uint64_t value;
	/* The value of a term that takes a word, such as aux-action. Else NULL. */
	const char *word;
};

enum event_form {
	/* NAME or NAME/TERMS/, where the name is that of a PMU or of an event. */
	EVENT_NAMED,
	/* SYSTEM:NAME, each of which can be a shell pattern. */
	EVENT_TRACEPOINT,
	/* mem:ADDRESS[/LENGTH][:ACCESS] */
	EVENT_BREAKPOINT,
};

/* A zeroed one is empty. Its list owns all that it points to. */
struct event_spec {
	enum event_form form;
	/* As the user wrote it. */
	const char *text;
	/* The name that it begins with, and for a tracepoint what follows the colon. */
	const char *base, *tracepoint;
	/* If it is a trace: the protocol whose PMU is named. */
	const struct protocol *protocol;
	/* Of a breakpoint. The access is in HW_BREAKPOINT_* bits, and the length is 0 if not given.
	 */
	uint64_t address, length;
	unsigned access;

	/* In the order given. */
	VECTOR(struct event_term) terms;
	/* What follows '@', and `name=`. NULL if not given. */
	const char *sink, *name;
	/* A tracepoint's --filter, or NULL. */
	const char *filter;
	/* The place in the list of its group's first event. That is its own if it is in no group.
	 */
	size_t leader;

	/* The levels to trace: all of them if no modifier names one. */
	bool user, kernel, hypervisor;
	/* Whether a modifier chose the levels. */
	bool has_levels;
	/* The modifiers H and G. */
	bool host, guest;
	/* The modifiers P, I, S, D and e, and the count of p. */
	bool most_precise, not_idle, reads_counts, pinned, exclusive;
	unsigned precision;
};

/* A zeroed one is empty. */
struct event_list {
	VECTOR(struct event_spec) specs;
	/* Where the events of the latest argument begin. */
	size_t latest;
	struct arena strings;
};

/* Adds the events of one argument. The list needs freeing even if this fails. */
MUST_CHECK struct hwt_error *event_list_add(struct event_list *list, const char *argument);

/* As in perf, a --filter that follows a tracepoint is for the tracepoints of that argument. */
bool event_list_ends_in_tracepoint(const struct event_list *list);
MUST_CHECK struct hwt_error *event_list_add_filter(struct event_list *list, const char *filter);

/* It is an error unless there is exactly one trace. */
MUST_CHECK struct hwt_error *event_list_find_trace(const struct event_list *list,
						   const struct event_spec **trace);

void event_list_free(struct event_list *list);

/* The last term of that name, or NULL. */
const struct event_term *event_spec_term(const struct event_spec *spec, const char *name);

/* Adds terms as they stand between two slashes. It cuts `text` up, and the terms point into it. */
MUST_CHECK struct hwt_error *event_spec_add_terms(struct event_spec *spec, char *text);
