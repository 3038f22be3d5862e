/* Works out how a perf.data was traced, from its AUXTRACE_INFO, TIME_CONV and events. */
#pragma once

#include "base/text.h"
#include "input/recording.h"

/* Needs the events, the origin, the sideband and the queues of the AUXTRACE records. */
MUST_CHECK struct hwt_error *trace_setup_read(struct recording *recording);

/* For those who write an AUXTRACE_INFO, which is made of little-endian words. */
void trace_info_append(struct text *body, const uint64_t *words, size_t count);

/* Leaves the timebase as it is, and the trace without time, if the values cannot be right. */
MUST_CHECK struct hwt_error *trace_setup_timebase(struct recording *recording, uint64_t shift,
						  uint64_t mult, uint64_t zero);
