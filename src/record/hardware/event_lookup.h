/*
 * Finds out what the kernel calls an event beside the trace. event_look_up() adds a planned event
 * for each that a spec stands for, with its name, type and config and nothing else. There can be
 * several: a tracepoint's name can be a pattern, and each kind of core has counters of its own.
 */
#pragma once

#include "record/hardware/plan.h"

MUST_CHECK struct hwt_error *event_look_up(struct record_plan *plan, const struct event_spec *spec);
