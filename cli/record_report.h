/* What `record` says: its plan for --dry-run, and how the recording went. */
#pragma once

#include "record/emulate/emulate.h"
#include "record/hardware/plan.h"

MUST_CHECK struct hwt_error *report_hardware_plan(const struct record_plan *plan, bool json);
MUST_CHECK struct hwt_error *report_emulation_plan(const struct emulation_plan *plan, bool json);

void report_warnings(const struct record_plan *plan);

/* The closing line. `plan` is NULL after emulation. */
void report_outcome(const struct record_request *request, const struct record_plan *plan,
		    const struct record_outcome *outcome);
