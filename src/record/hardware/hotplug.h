/*
 * Follows CPUs that come online during a recording. When a CPU goes offline, as all but one do for
 * a suspend, the kernel ends its CPU-wide events for good and tells no one. So the recorder calls
 * hotplug_look() whenever it wakes. That opens the events of a CPU that is new or back, and counts
 * the time until then as untraced.
 */
#pragma once

#include <sys/types.h>

#include "record/hardware/events.h"

struct watched_cpu {
	bool is_online;
	/* Of a folder that sysfs makes anew each time that the CPU comes online. */
	ino_t inode;
	/* If its events are still to be opened: the last time at which that was not so. Else 0. */
	uint64_t missed_since;
};

/* It needs no more setting up than its first three members. */
struct hotplug {
	struct event_set *events;
	struct census *census;
	/* Those that the events were first opened on. */
	const task_list *tasks;

	/* By their numbers. */
	VECTOR(struct watched_cpu) cpus;
	uint64_t looked_at;
};

/* Before the events are opened on these CPUs. */
MUST_CHECK struct hwt_error *hotplug_begin(struct hotplug *hotplug, const cpu_list *online);

/* It does nothing if it has looked only just now, unless this is the last time. */
void hotplug_look(struct hotplug *hotplug, bool is_last);

void hotplug_free(struct hotplug *hotplug);
