/*
 * Whether this machine can trace, and if not, why and what to do about it. `hwtrace doctor` prints
 * the findings of doctor_examine(). The hardware recorder calls the other functions, so that its
 * errors give the same causes and cures.
 */
#pragma once

#include "record/machine.h"

#define CURE_FOR_LOCKED_MEMORY "raise ulimit -l or sysctl kernel.perf_event_mlock_kb"

enum {
	DOCTOR_TOPICS = 5
};

struct diagnosis {
	struct finding findings[DOCTOR_TOPICS];
	bool can_trace, can_emulate;
};

struct protocol;

MUST_CHECK struct hwt_error *doctor_examine(struct diagnosis *diagnosis);

/* These give what the doctor would find, with its cure, as ERROR_NO_HARDWARE. */

/* If there is no error, `*protocol` is the one that the machine can record. */
MUST_CHECK struct hwt_error *doctor_check_hardware(const struct protocol **protocol);
MUST_CHECK struct hwt_error *doctor_check_permission(enum paranoid_level needed);
/* For an event that the kernel has refused. `attaches` is true if we did not start its process. */
MUST_CHECK struct hwt_error *doctor_explain_refusal(enum paranoid_level needed, bool attaches);
