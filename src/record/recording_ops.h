/* What the recorders know of a trace protocol. Each protocol's plan.c defines one of these. */
#pragma once

#include "base/error.h"

struct planner;

struct recording_ops {
	/* The name of its PMU, in sysfs and in -e. */
	const char *pmu;
	struct hwt_error *(*plan)(struct planner *planner);
};
