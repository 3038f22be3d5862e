/*
 * The mark that `record --trigger` leaves in a recording each time that it fires. The recorder
 * writes it as one of its own records, and an open recording lists the marks in `triggers`.
 */
#pragma once

#include "base/reader.h"
#include "base/text.h"

/* How much of the call its snapshot has. The values are those of the file. */
enum trigger_coverage {
	COVERAGE_WHOLE = 0,
	/* Its beginning had been overwritten. */
	COVERAGE_RING_TOO_SMALL = 1,
	/* The trace was off for a part of it, as it is while another snapshot is saved. */
	COVERAGE_INTERRUPTED = 2,
	/* The ring had been overwritten, and the trace does not tell how far back it reaches. */
	COVERAGE_UNKNOWN = 3,
	COVERAGES,
};

struct trigger {
	/* By the trace's clock: when it fired, and when the call began. */
	uint64_t time, start;
	/* How long the call took, as reports count it. 0 if it fired as the function was entered.
	 */
	uint64_t duration;
	/* With COVERAGE_RING_TOO_SMALL, a size of snapshot that would do. */
	uint64_t needed_size;
	int32_t pid, tid;
	enum trigger_coverage coverage;
	const char *function;
};

enum {
	/* A longer name is cut. */
	TRIGGER_NAME_MAX = 2048
};

/* The contents of its record. The name that trigger_read() gives lies among those bytes. */
void trigger_put(const struct trigger *trigger, struct text *out);
struct trigger trigger_read(struct reader *body);

/* A word for programs: "whole", "ring_too_small", "interrupted" or "unknown". */
const char *trigger_coverage_name(const struct trigger *trigger);

/* Appends "handle took 1.20ms in thread 7", and what its snapshot lacks, fit for a terminal. */
void trigger_describe(const struct trigger *trigger, struct text *out);
