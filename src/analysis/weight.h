/* What a view adds up, as --weight chooses it. */
#pragma once

#include "decode/session.h"

enum weight {
	/* Time if the trace has fine time, and otherwise instructions. */
	WEIGHT_USUAL,
	WEIGHT_TIME,
	WEIGHT_INSTRUCTIONS,
	/* The session must have been opened with `cycle_marks`. */
	WEIGHT_CYCLES,
};

MUST_CHECK struct hwt_error *weight_parse(const char *word, enum weight *weight);

/* Refuses one that the trace lacks, and turns the usual one into what that is here. */
MUST_CHECK struct hwt_error *weight_settle(enum weight *weight, const struct session *session);

/* For a trace that was set up to count cycles, and then told of none. */
MUST_CHECK struct hwt_error *weight_lacks_cycles(void);

/* As JSON's `unit` has it. */
const char *weight_unit(enum weight weight);
