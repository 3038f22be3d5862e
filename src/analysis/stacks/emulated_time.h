/*
 * The durations of an emulated trace are a model: a nanosecond for each instruction, the time that
 * was really spent in system calls, and nothing for the emulator. This finds the second part. The
 * trace stops for much else too, such as a signal, a fault or the edge of an address filter, and
 * the time until it resumes is then the emulator's.
 */
#pragma once

#include "analysis/stacks/stack.h"

#define MODELLED_TIME_NOTICE                                                                       \
	"the trace is emulated: its times are 1 ns an instruction, plus the time in system calls"

/* The trace ends at `mark`, in `block`. If that is for a system call, the thread now waits in it.
 */
void emulated_time_stop(struct stack *stack, const struct recording *recording,
			const struct block *block, const struct mark *mark);

/* Adds any wait, up to `ns`, to the thread's clock. The stack has yet to hear of the arrival. */
void emulated_time_resume(struct stack *stack, const struct recording *recording,
			  const struct arrival *arrival, uint64_t ns);
