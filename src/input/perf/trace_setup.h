/* Works out how a perf.data was traced, from its AUXTRACE_INFO, TIME_CONV and events. */
#pragma once

#include "input/recording.h"

/* Needs the events, the origin, the sideband and the queues of the AUXTRACE records. */
MUST_CHECK struct hwt_error *trace_setup_read(struct recording *recording);

/* A word of AUXTRACE_INFO. 0 if the record is too short to have it. */
uint64_t trace_info_word(const struct recording *recording, size_t index);

/* Leaves the timebase as it is, and the trace without time, if the values cannot be right. */
MUST_CHECK struct hwt_error *trace_setup_timebase(struct recording *recording, uint64_t shift,
						  uint64_t mult, uint64_t zero);
