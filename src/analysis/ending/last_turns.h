/*
 * Intel PT shows a fault as it does an interrupt, so the thread that crashed ends like each busy
 * one that it took along. What tells them apart is their last turns on a CPU, after their last
 * instructions, which the sideband has.
 *
 * Linux has the thread that takes a crash's signal kill the others, and wait until all of them are
 * asleep. It is then the first to wake. But it need not sleep if they are quick, and the last of
 * them need not if it is slow. Among the first to wake and those that never slept, it is the one
 * that had spent the most time in the kernel when the first thread slept or exited.
 */
#pragma once

#include "decode/session.h"

/* Whether the recording has the context switches, on the clock of its trace. */
bool last_turns_are_known(const struct session *session);

/* A thread that was stopped in its own code, and never came back to it. */
struct last_turns {
	int32_t pid, tid;
	uint64_t stopped_at;

	/* The results. Of a process's threads, the one with the highest score took the signal. */
	uint64_t score;

	/* The rest is for last_turns.c. */
	uint64_t on_cpu_since, busy_ns, woke_at;
	unsigned wakeups;
	bool has_slept, has_exited;
	struct dying_process *process;
};

/* The threads of each process are side by side. False when memory runs out. */
MUST_CHECK bool last_turns_score(const struct recording *recording, struct last_turns **threads,
				 size_t count);
