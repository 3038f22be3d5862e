/* Whether this machine can trace, and if not, why and what to do about it. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "record/machine.h"

#define CURE_FOR_LOCKED_MEMORY "raise ulimit -l or sysctl kernel.perf_event_mlock_kb"

enum verdict {
	VERDICT_FINE,
	/* Some ways of recording are closed. */
	VERDICT_LIMITED,
	/* Nothing can be recorded on hardware. */
	VERDICT_BLOCKED,
};

struct finding {
	const char *topic;
	enum verdict verdict;
	char text[768];
	/* NULL if all is fine. */
	const char *cure;
};

enum {
	DOCTOR_TOPICS = 5
};

struct diagnosis {
	struct finding findings[DOCTOR_TOPICS];
	bool can_trace, can_emulate;
};

/* SYSFS_PATH and PROCFS_PATH stand in for /sys and /proc. */
MUST_CHECK struct hwt_error *doctor_examine(struct diagnosis *diagnosis);

/* For `record`, these give what the doctor would find, with its cure, as ERROR_NO_HARDWARE. */
MUST_CHECK struct hwt_error *doctor_check_hardware(void);
MUST_CHECK struct hwt_error *doctor_check_permission(enum paranoid_level needed);

/* Why the kernel has refused an event. `attaches` if that was for a process that we did not start.
 */
MUST_CHECK struct hwt_error *doctor_explain_refusal(enum paranoid_level needed, bool attaches);
