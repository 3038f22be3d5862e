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

/* The same if the recorder has noted in the header that it gave up. */
MUST_CHECK struct hwt_error *perf_losses_of_recorder(struct recording *recording);

/* Gives the warning, if anything was lost. */
MUST_CHECK struct hwt_error *perf_losses_warn(struct recording *recording);
