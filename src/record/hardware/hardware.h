/*
 * Records on trace hardware, through perf_event_open(2) and its rings. Make a plan with
 * record_plan_make(), and pass it to hardware_record(), or for --dry-run to hardware_try(). Both
 * may shrink the plan's rings, and fail with ERROR_NO_HARDWARE if the kernel will not serve.
 */
#pragma once

#include "record/request.h"

struct record_plan;

/* Called when the plan is final and the kernel has taken it, before the command runs. */
typedef void plan_listener(const struct record_plan *plan);

/* Opens the events and their rings, and closes them again. It traces and runs nothing. */
MUST_CHECK struct hwt_error *hardware_try(struct record_plan *plan);

/* `on_ready` can be NULL. */
MUST_CHECK struct hwt_error *hardware_record(struct record_plan *plan, plan_listener *on_ready,
					     struct record_outcome *outcome);
