/* Works out how a perf.data was traced, from its AUXTRACE_INFO, TIME_CONV and events. */
#pragma once

#include "input/recording.h"

/* Needs the events, the origin, the sideband and the queues of the AUXTRACE records. */
MUST_CHECK struct hwt_error *trace_setup_read(struct recording *recording);
