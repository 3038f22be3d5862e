/*
 * The log of --itrace=d. The walkers write each packet that they read to `lines`, and the session
 * follows that with the flow that was made of it.
 */
#pragma once

#include <stdio.h>

#include "protocol/decoder.h"

struct debug_log {
	/* Takes the lines. NULL if there is no log. */
	FILE *lines;
	/* The same, unless lines are held back until an error shows that they matter. */
	FILE *out;
	const char *name;
	char *held;
	size_t held_size;
};

/* It needs closing even if this fails. */
MUST_CHECK struct hwt_error *debug_log_open(struct debug_log *log, const char *file,
					    const struct log_options *options);
void debug_log_close(struct debug_log *log);

MUST_CHECK struct hwt_error *debug_log_batch(struct debug_log *log, const struct graph *graph,
					     size_t stream, const struct batch *batch);
void debug_log_record(struct debug_log *log, const struct recording *recording, moment_t index);
