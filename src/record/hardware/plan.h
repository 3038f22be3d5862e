/* What to ask of the kernel for a recording on trace hardware. Making a plan opens no event. */
#pragma once

#include <linux/perf_event.h>

#include "base/arena.h"
#include "base/timebase.h"
#include "base/vector.h"
#include "input/recording.h"
#include "record/hardware/ring_sizes.h"
#include "record/machine.h"
#include "record/request.h"

enum trace_unit {
	TRACE_UNIT_INTEL_PT,
	TRACE_UNIT_CORESIGHT,
};

struct planned_event {
	const char *name;
	/*
	 * Complete. With `enable_on_exec` the command's exec starts the event. Otherwise, if it is
	 * `disabled`, the recorder enables it.
	 */
	struct perf_event_attr attr;
	/* Of the attribute since Linux 6.3, whose headers we may not be built with. */
	uint64_t config3;
	/* Open it with pid -1 on each of `online_cpus`, whatever is traced. */
	bool system_wide;
};

typedef VECTOR(uint64_t) word_list;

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
	enum trace_unit unit;
	/* "intel_pt" or "cs_etm". */
	const char *pmu;
	struct planned_event events[PLAN_MAX_EVENTS];
	size_t event_count;

	/* `cpus` are the traced ones. In per-thread mode that is all that are online. */
	cpu_list cpus, online_cpus;
	/* A ring for each thread, opened with CPU -1, and not one for each CPU. */
	bool per_thread;
	/* Whatever runs on `cpus` is traced (pid -1), and not the command, -p or -t. */
	bool cpu_wide;
	enum switch_source switches;

	/* Of each ring in bytes, a power of two. `data_size` is without the control page. */
	uint64_t data_size, aux_size;
	struct ring_demand demand;
	/* The bytes that the settings let all the rings lock. */
	uint64_t allowance;
	/* The kernel has refused rings that the settings allow. */
	bool has_shrunk;
	/* The most that a snapshot takes of a ring. 0 if this is not snapshot mode. */
	uint64_t snapshot_size;
	/* Bytes between PT's sync points. 0 for CoreSight. */
	uint64_t psb_period;
	/* For PERF_EVENT_IOC_SET_FILTER, or NULL. */
	const char *filter;

	/* Lines for the user about what may not turn out as hoped. */
	VECTOR(const char *) warnings;
	/* See record_plan_trace_info(). */
	word_list trace_info;
	struct arena strings;
};

/* The plan refers to `request`, and needs freeing even if this fails. */
MUST_CHECK struct hwt_error *record_plan_make(const struct record_request *request,
					      struct record_plan *plan);

/* The bytes that all the rings lock. */
uint64_t record_plan_locked_size(const struct record_plan *plan);

/* Takes the next smaller rings. False if there are none: a size that the user gave stays. */
bool record_plan_shrink_rings(struct record_plan *plan);

/* The error for rings that cannot be had and cannot shrink. `cause` takes them as its object. */
MUST_CHECK struct hwt_error *record_plan_refuse_rings(const struct record_plan *plan,
						      const char *cause, const char *cure);

/* Whether a snapshot can fall between two sync points. */
bool record_plan_may_miss_sync(const struct record_plan *plan);

/*
 * Appends all of AUXTRACE_INFO that follows the record's header: a word with the type, and then the
 * private ones. `time` is from a ring's control page, or NULL if that lacks cap_user_time_zero.
 */
MUST_CHECK struct hwt_error *record_plan_trace_info(const struct record_plan *plan,
						    const struct timebase *time, word_list *body);

void record_plan_free(struct record_plan *plan);
