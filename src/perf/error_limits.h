/*
 * A trace leads into a missing file thousands of times, and perf prints an error for the first two.
 * It prints only one if it has failed to open the file before: for one of the recording's own
 * samples, or to learn which kind of vDSO a process needs. `script` and `inject` do the same, and
 * `stat` is given this as a filter, for the errors that it lists. Losses are counted without it.
 */
#pragma once

#include "analysis/counts.h"

struct error_limits {
	struct error_filter filter;
	const struct recording *recording;
	struct history *history;
	/* By image. */
	struct table files;
	bool knows_openings;
	struct arena arena;
};

struct error_limits error_limits_of(const struct session *session);

/* Whether perf prints the fault. Each is to be shown to this once. */
bool error_limits_admit(struct error_limits *limits, const struct mark *fault);

void error_limits_free(struct error_limits *limits);
