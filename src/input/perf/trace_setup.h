/*
 * Helps a protocol to work out how a perf.data was traced. Its `read_metadata` function calls these
 * once the events, the header sections, the sideband and the AUXTRACE records have been loaded.
 */
#pragma once

#include "base/text.h"
#include "input/recording.h"

/* The first event of a PMU, or NULL. */
const struct event *perf_events_of_pmu(const struct recording *recording, uint64_t type);

/* Takes the clock, the switches and `per_cpu` from other records than AUXTRACE_INFO. */
MUST_CHECK struct hwt_error *trace_setup_from_sideband(struct recording *recording);

/* The same, and the trace's event too, for an AUXTRACE_INFO that begins with its PMU's type. */
MUST_CHECK struct hwt_error *trace_setup_from_pmu_type(struct recording *recording);

/* Leaves the timebase as it is, and the trace without time, if the values cannot be right. */
MUST_CHECK struct hwt_error *trace_setup_timebase(struct recording *recording, uint64_t shift,
						  uint64_t mult, uint64_t zero);

/*
 * The header sections come last in the file, so a partial one lacks them. This puts in their place
 * what the kind of trace implies. Call it last, when the trace's event and clock are known.
 */
void trace_setup_infer_header(struct recording *recording, const char *architecture,
			      const char *event_name);

/* For those who write an AUXTRACE_INFO, which is made of little-endian words. */
void trace_info_append(struct text *body, const uint64_t *words, size_t count);
