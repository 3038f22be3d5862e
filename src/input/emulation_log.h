/*
 * How an emulated trace's clock relates to the real one. That clock leaves the emulator's own work
 * out, so it runs slower than the real one whenever a thread runs. The recorder logs the difference
 * where a reader needs it. The log is empty for other recordings, and for those of hwtrace 0.1.0,
 * whose clock is the real one.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vector.h"

/* A system call that took longer than the trace's clock shows, as other threads ran meanwhile. */
struct hidden_wait {
	/* When it ended, by the trace's clock. */
	uint64_t time;
	/* The missing part. Once the log is sorted, that of the thread's earlier calls too. */
	uint64_t ns;
	int32_t tid;
};

/* One moment by both clocks. */
struct clock_pair {
	uint64_t real, time;
};

struct emulation_log {
	/* The file has a record of either list, if only an empty one. If not, its clock is real. */
	bool is_kept;
	VECTOR(struct hidden_wait) waits;
	VECTOR(struct clock_pair) clocks;
};

struct recording;

/* Once, when all entries are in. */
void emulation_log_sort(struct emulation_log *log);

/* What the trace's clock lacks of all the thread's system calls that had ended by `until`. */
uint64_t emulation_log_waited(const struct recording *recording, int32_t tid, uint64_t until);

/* The trace's time for a reading of CLOCK_MONOTONIC that a program with a jitdump took. */
uint64_t emulation_log_time_of(const struct recording *recording, uint64_t real);

/* One line on what an emulated trace's own clock counts, for the views that show it. */
const char *emulation_log_notice(const struct recording *recording);

void emulation_log_free(struct emulation_log *log);
