/* Records on trace hardware, through perf_event_open(2) and its rings. */
#pragma once

#include "record/request.h"

struct record_plan;

MUST_CHECK struct hwt_error *hardware_record(const struct record_plan *plan,
					     struct record_outcome *outcome);
