/*
 * What to ask of the kernel for a recording on trace hardware: the events, their CPUs and the sizes
 * of their rings. record_plan_make() works that out from the request and from sysfs, with the help
 * of the protocol's struct recording_ops, and opens no event. --dry-run prints the plan, and
 * hardware_record() carries it out.
 */
#pragma once

#include <linux/perf_event.h>

#include "record/hardware/pmu.h"
#include "record/hardware/ring_sizes.h"
#include "record/recording_ops.h"
#include "record/request.h"

struct planned_event {
	const char *name;
	/*
	 * With `enable_on_exec` the command's exec starts the event. Otherwise, if it is
	 * `disabled`, the recorder enables it.
	 */
	struct perf_event_attr attr;
	/* Linux 6.3 added this to the attribute, but we may be built with older headers. */
	uint64_t config3;
	/* Open it with pid -1 on each of `online_cpus`, whatever is traced. */
	bool system_wide;
};

enum {
	/* The trace event owns the rings, and the filter is for it. */
	PLAN_TRACE_EVENT,
	/* A dummy that reports mappings, names, forks and exits. */
	PLAN_TRACKING_EVENT,
	/* After these may come a dummy for CPU-wide switches and changes to the kernel's text. */
	PLAN_MAX_EVENTS = 3,
};

struct record_plan {
	const struct record_request *request;
	struct machine_facts rights;
	/* The event of -e, or else the usual one, which `usual_event` then spells out. */
	struct event_spec spec;
	char usual_event[32];
	/* Those of the event's protocol. */
	const struct recording_ops *ops;
	struct pmu pmu;
	/* Their text is for PERF_EVENT_IOC_SET_FILTER. */
	struct address_filters filters;
	struct planned_event events[PLAN_MAX_EVENTS];
	size_t event_count;

	/* `cpus` are the traced ones. In per-thread mode that is all that are online. */
	cpu_list cpus, online_cpus;
	/* A ring for each thread, opened with CPU -1, and not one for each CPU. */
	bool per_thread;
	/* Whatever runs on `cpus` is traced (pid -1), and not the command, -p or -t. */
	bool cpu_wide;

	/* Of each ring in bytes, a power of two. `data_size` is without the control page. */
	uint64_t data_size, aux_size;
	struct ring_demand demand;
	/* The bytes that the settings let all the rings lock. */
	uint64_t allowance;
	/* The kernel has refused rings that the settings allow. */
	bool has_shrunk;
	/* The most that a snapshot takes of a ring. 0 if this is not snapshot mode. */
	uint64_t snapshot_size;
	/* Lines for the user about what may not turn out as hoped. Each ends in a newline. */
	struct text warnings;

	/* The rest is the protocol's to fill in. */
	enum switch_source switches;
	/* The bytes between two sync points, or 0 if that is not known. */
	uint64_t sync_period;
	/* Virtual machines are left out of the trace. */
	bool exclude_guest;
	/* The decoder can follow changes to the kernel's code, so they are to be recorded. */
	bool wants_text_changes;
};

/* The plan refers to `request`, and needs freeing even if this fails. */
MUST_CHECK struct hwt_error *record_plan_make(const struct record_request *request,
					      struct record_plan *plan);

/* The bytes that all the rings lock. */
uint64_t record_plan_locked_size(const struct record_plan *plan);

/* Takes the next smaller rings. False if there are none: a size that the user gave stays. */
bool record_plan_shrink_rings(struct record_plan *plan);

/* The error for rings that cannot be had and cannot shrink. `cause` is as in "cannot lock". */
MUST_CHECK struct hwt_error *record_plan_refuse_rings(const struct record_plan *plan,
						      const char *cause, const char *cure);

/* Whether a snapshot can fall between two sync points. */
bool record_plan_may_miss_sync(const struct record_plan *plan);

void record_plan_free(struct record_plan *plan);
