/*
 * Stores how processes ended (input/process_end.h). Either recorder calls process_ends_finish()
 * for its command. The emulator also tells of each thread that takes a deadly signal.
 */
#pragma once

#include <stdio.h>

#include "input/process_end.h"
#include "record/workload.h"
#include "writer/perf_records.h"

/* A zeroed one is empty. Each has a pid of 0 until it is known. */
struct process_ends {
	struct process_end command;
	/* The last other process that crashed. */
	struct process_end child;
};

void process_ends_note(struct process_ends *ends, struct perf_writer *writer, uint64_t event_id,
		       const struct workload *workload, struct process_end death);

/* It stores nothing for a command that still runs. */
void process_ends_finish(struct process_ends *ends, struct perf_writer *writer, uint64_t event_id,
			 const struct workload *workload);

/* After a crash, a clause for the closing line. `output` is the recording's path. */
void process_ends_print(const struct process_ends *ends, const char *output, FILE *out);
