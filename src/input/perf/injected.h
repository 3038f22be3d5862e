/* `inject` replaces a trace with samples of made-up events. This tells such a recording by them. */
#pragma once

#include "input/recording.h"

/* The type that perf gives those that the kernel has no name for. */
#define EVENT_TYPE_SYNTH 0x80000000U

/* perf numbers them from this far above the ids of the recorded events. */
#define SYNTHESIZED_ID_OFFSET 1000000000

/* Whether `inject`, perf's or ours, has put such events in place of the recording's trace. */
bool recording_is_injected(const struct recording *recording);
