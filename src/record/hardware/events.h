/*
 * The events of a plan, opened for each CPU and thread and joined to their rings. The recorder
 * opens the set, switches each kind of event on or off, and polls and drains each of its `rings`.
 */
#pragma once

#include <sys/resource.h>

#include "record/hardware/procfs.h"
#include "record/hardware/ring.h"

struct open_event {
	int fd;
	/* Its place among the plan's events. */
	size_t kind;
	/* It follows a thread, and hangs up when that and its children have gone. */
	bool follows_task;
};

/* A ring and the events that write to it. The first of them has mapped it. */
struct event_ring {
	struct ring ring;
	VECTOR(struct open_event) events;
	/* The events before this one have hung up. Any other wakes for the whole ring. */
	size_t watched;
	/* The trace has outrun us at least once. */
	bool has_overflowed;
};

struct event_set {
	const struct record_plan *plan;
	/* The plan's, without what the kernel is too old for. */
	struct planned_event kinds[PLAN_MAX_EVENTS];
	VECTOR(struct event_ring) rings;
	VECTOR(struct written_id) ids[PLAN_MAX_EVENTS];
	/* The limit on open files as it was, for a command that is started after us. */
	struct rlimit file_limit;
};

/*
 * `tasks` count unless the plan is CPU-wide. The plan's rings shrink until the kernel takes them.
 * The set needs closing even if this fails.
 */
MUST_CHECK struct hwt_error *event_set_open(struct event_set *set, struct record_plan *plan,
					    const task_list *tasks);

/* The error that the machine's settings let us expect of opening, without a trace event. */
MUST_CHECK struct hwt_error *event_set_foresee(const struct record_plan *plan);

void event_set_close(struct event_set *set);

/* Switches the events of one kind, and the copies that children have inherited. */
void event_set_switch(const struct event_set *set, size_t kind, bool on);
void event_ring_switch(const struct event_ring *shared, size_t kind, bool on);

/* The descriptor to poll, or -1 if all have hung up. */
int event_ring_fd(const struct event_ring *shared);

/* Whether a thread that is followed may still be alive. */
bool event_set_has_tasks(const struct event_set *set);
