/*
 * Where a recording's trace goes. A sink is a device that puts trace in memory, and sysfs shows
 * which CPUs are wired to it. The kernel says nothing useful of a CPU that does not reach its sink:
 * a CPU's ring cannot be mapped, and a thread's simply stays empty while the thread runs there.
 */
#pragma once

#include "record/hardware/plan.h"

/* Puts the sink in the plan's config if the kernel is not to pick it, and finds `untraced_cpus`. */
MUST_CHECK struct hwt_error *etm_choose_sink(struct record_plan *plan);
