#pragma once

#include "input/recording.h"

/* Fills in `etm_sources`, `trace_event` and `snapshots` from a perf.data of the cs_etm event. */
MUST_CHECK struct hwt_error *etm_setup_read(struct recording *recording);

/* The trace unit of a CPU in such a recording, or NULL. */
struct etm_source *etm_setup_source_of(const struct recording *recording, int32_t cpu);
