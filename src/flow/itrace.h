/* perf's --itrace option: which samples to make from a trace. */
#pragma once

#include "base/error.h"
#include "walk/flow.h"

enum period_unit {
	PERIOD_NANOSECONDS,
	PERIOD_TICKS,
	PERIOD_INSTRUCTIONS,
};

struct itrace {
	bool instructions;
	bool branches;
	/* Either narrows the branches down. */
	bool calls, returns;
	bool errors;
	bool transactions;
	bool ptwrites;
	/* PSB and frequency changes too. */
	bool power_events;
	/* Event Trace, and changes of the interrupt flag. */
	bool interrupt_events;
	/* Arm's timestamps are on the kernel's clock. */
	bool trust_timestamps;
	/* 0 means every instruction. */
	uint64_t period;
	enum period_unit period_unit;
};

/* What `perf script` shows when it is given no letters. */
struct itrace itrace_default(enum trace_kind kind);

/* Adds the letters to those that `itrace` has. */
MUST_CHECK struct hwt_error *itrace_parse(const char *letters, struct itrace *itrace);

bool itrace_wants_event(const struct itrace *itrace, enum event_kind kind);
