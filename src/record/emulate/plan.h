/* Records without trace hardware: runs a command under QEMU, and encodes what it executed. */
#pragma once

#include "record/request.h"

/* What would be recorded. The strings live until emulation_plan_free(). */
struct emulation_plan {
	/* "intel_pt" or "cs_etm". */
	const char *pmu;
	uint64_t config;
	/* As the kernel would get it, or NULL. */
	const char *filter;
	const char *qemu;
	struct emulation *emulation;
};

/* Refuses what emulation cannot honour. The plan needs freeing even if this fails. */
MUST_CHECK struct hwt_error *emulation_plan(const struct record_request *request,
					    struct emulation_plan *plan);

MUST_CHECK struct hwt_error *emulation_record(const struct emulation_plan *plan,
					      struct record_outcome *outcome);

void emulation_plan_free(struct emulation_plan *plan);
