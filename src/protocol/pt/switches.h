/*
 * The kernel writes the record of a context switch a while before it changes stacks. Where the
 * kernel is traced, the walker therefore holds the old thread until the branch to __switch_to.
 * pt_switches_find() lists the records once, and each walker keeps its own struct pt_switching.
 */
#pragma once

#include "protocol/decoder.h"

struct pt_switch_record {
	int32_t cpu;
	moment_t moment;
	/* It names the next thread beforehand. Any other says that a thread runs already. */
	bool announces;
};

/* Zeroed if threads change at their records. */
struct pt_switches {
	uint64_t switch_address;
	/* Of the function that writes the record, or 0. */
	uint64_t recorder_address;
	/* By CPU, then by moment. */
	VECTOR(struct pt_switch_record) records;
};

enum pt_switch_state {
	PT_SWITCH_NOT_TRACING,
	/* The record of the next switch may have come before the trace began. */
	PT_SWITCH_UNKNOWN,
	PT_SWITCH_TRACING,
	PT_SWITCH_AWAITING_BRANCH,
	/* The kernel's code could not be followed, so records alone count from now on. */
	PT_SWITCH_GIVEN_UP,
};

/* Of one CPU. */
struct pt_switching {
	enum pt_switch_state state;
	/* Whether `held_tid` still runs, though a record has named the next. Else that is 0. */
	bool holds;
	int32_t held_tid;
};

/* False when memory runs out. */
MUST_CHECK bool pt_switches_find(struct pt_switches *switches, const struct decoder_inputs *inputs);

/* The CPU's first record from a moment on, or NULL. */
const struct pt_switch_record *pt_switches_next(const struct pt_switches *switches, int32_t cpu,
						moment_t moment);

/* Takes the CPU's records between two moments. */
void pt_switching_advance(struct pt_switching *switching, const struct pt_switches *switches,
			  const struct history *history, int32_t cpu, moment_t from, moment_t to);
