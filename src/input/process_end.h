/*
 * How a process ended, as far as the recorder saw it. The recorder writes one of its own records
 * for the command, and under emulation one for each other process that crashes. An open recording
 * lists them in `process_ends`.
 */
#pragma once

#include "base/reader.h"

struct process_end {
	int32_t pid;
	/* The thread that took the signal, or 0 if that is not known. */
	int32_t tid;
	/* The signal that killed it. If that is 0, it exited with `status`. */
	uint32_t signal, status;
	/* With `tid`: the instruction at which the thread stood. */
	uint64_t address;
	bool is_command;
};

enum {
	PROCESS_END_SIZE = 6 * sizeof(uint64_t)
};

/* The contents of its record. */
void process_end_put(const struct process_end *end, uint8_t bytes[PROCESS_END_SIZE]);
/* False if they are malformed. */
bool process_end_read(struct reader body, struct process_end *end);

/* Whether a program gets this signal for what it did itself: a fault, or abort(). */
bool signal_is_crash(uint32_t signal);

struct signal_name {
	char text[24];
};

/* "SIGSEGV", or "signal 40" if it has no name. */
struct signal_name signal_name(uint32_t signal);
