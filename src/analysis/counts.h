/*
 * Counts a recording, for `stat`: instructions and branches by thread, and the first errors. That
 * needs no order among the streams, so it reads one after another.
 */
#pragma once

#include "analysis/statistics.h"
#include "decode/cursor.h"

/* Says which visits to missing code are listed as errors, and counted in `listed_missing_code`. */
struct error_filter {
	/* It is shown each once. `*limit` is how many to that file it admits, or 0 for all. */
	bool (*admits)(struct error_filter *filter, const struct mark *fault, uint32_t *limit);
};

/* Fills empty statistics, which need freeing even if this fails. A listener shares the pass. It and
 * the filter can be NULL. */
MUST_CHECK struct hwt_error *counts_gather(struct statistics *statistics, struct session *session,
					   struct error_filter *filter,
					   struct run_listener *listener);
