/* The programs and threads that ran during a recording and were not traced. */
#pragma once

#include <stdint.h>
#include <stdio.h>

enum untraced_cause {
	UNTRACED_OUTLIVED,
	UNTRACED_SET_ID,
	UNTRACED_NO_EMULATOR,
	UNTRACED_NOT_READABLE,
	UNTRACED_OUT_OF_REACH,
	UNTRACED_NOT_STARTED,
	UNTRACED_TOO_MANY,
	UNTRACED_NOT_FOLLOWED,
	UNTRACED_CAUSES,
};

enum {
	UNTRACED_NAMED = 3
};

/* A zeroed one is empty. */
struct untraced {
	uint64_t count;
	/* The first few, each as a name, a pid and the cause. */
	char named[UNTRACED_NAMED][256];
};

struct perf_writer;

/* Counts one, and stores it in the file. `event_id` is that of any of the file's events. */
void untraced_add(struct untraced *untraced, struct perf_writer *writer, uint64_t event_id,
		  int32_t pid, const char *name, enum untraced_cause cause);

/* A clause for the closing line, if there are any. */
void untraced_print(const struct untraced *untraced, FILE *out);
