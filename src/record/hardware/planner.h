/* What the parts of planning share. */
#pragma once

#include "record/event_spec.h"
#include "record/hardware/plan.h"
#include "record/hardware/pmu.h"

struct planner {
	const struct record_request *request;
	struct record_plan *plan;
	struct event_spec spec;
	struct pmu pmu;
	struct machine_facts rights;
	/* Stands for the checks of each warning and word that is added. */
	bool out_of_memory;
};

PRINTF_LIKE(2) void planner_warn(struct planner *planner, const char *format, ...);

/* Appends to the plan's `trace_info`. */
void planner_describe(struct planner *planner, const uint64_t *words, size_t count);

/* The events must have been planned. */
MUST_CHECK struct hwt_error *plan_rings(struct planner *planner);

/* Each settles the PMU's config and the plan's `switches`, and describes the trace. */
MUST_CHECK struct hwt_error *plan_intel_pt(struct planner *planner);
MUST_CHECK struct hwt_error *plan_coresight(struct planner *planner);

/* Completes the description of an Intel PT trace, which begins at `words`. */
void plan_intel_pt_time(const struct timebase *time, uint64_t *words);
