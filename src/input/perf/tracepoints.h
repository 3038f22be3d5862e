/* The tracing data of a perf.data: the kernel's descriptions of the tracepoints recorded. */
#pragma once

#include "input/recording.h"

/*
 * Names the tracepoint events that have no name, and finds next_pid in sched:sched_switch.
 * Damage sets the reader's `overrun`.
 */
MUST_CHECK struct hwt_error *tracepoints_read(struct recording *recording, struct reader *reader);
