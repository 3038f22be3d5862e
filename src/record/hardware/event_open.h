/*
 * Opens one planned event in one place. It leaves out what the kernel is too old for and the
 * recording can do without, and turns any other refusal into an error with a cause and a cure.
 */
#pragma once

#include "record/hardware/plan.h"

/* Where an event is opened. Either can be -1, for any. */
struct event_place {
	int cpu, tid;
};

/*
 * `leader` is a descriptor, or -1. It changes `event` to what the kernel took. Gives a descriptor,
 * or else -1 and errno.
 */
int event_open(struct planned_event *event, struct event_place place, int leader);

/* Gives an open breakpoint and its inherited copies a new address, or turns them on or off. */
bool event_modify(const struct planned_event *event, int fd);

/* For the errno that event_open() has left. */
MUST_CHECK struct hwt_error *event_explain_refusal(const struct record_plan *plan,
						   const struct planned_event *event);

/* Applies the event's `filter`, if it has one. */
MUST_CHECK struct hwt_error *event_apply_filter(const struct planned_event *event, int fd);

/* How many of its records did not fit their ring. 0 if the kernel does not say. */
uint64_t event_lost_records(const struct planned_event *event, int fd, uint64_t id);

/* The highest perf_event_paranoid at which anyone may open the plan's trace. */
enum paranoid_level event_level_needed(const struct record_plan *plan);
