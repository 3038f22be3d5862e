/* What a perf.data has lost. One cause has many symptoms, and they all share one warning. */
#pragma once

#include "input/perf/walk.h"

/* Adds a clause to the warning, and marks the recording as partial. */
MUST_CHECK
PRINTF_LIKE(2)
struct hwt_error *perf_losses_add(struct recording *recording, const char *format, ...);

/* The same for all that a walk has met, once it is over. */
MUST_CHECK struct hwt_error *perf_losses_of_walk(struct recording *recording,
						 const struct perf_walk *walk);

/* Works out what it can of the lost header sections, and gives the warning. */
MUST_CHECK struct hwt_error *perf_losses_finish(struct recording *recording);
