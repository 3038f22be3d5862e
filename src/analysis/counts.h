/*
 * Counts a recording, for `stat`: instructions and branches by thread, and the first errors. That
 * needs no order among the streams, so it reads one after another.
 */
#pragma once

#include "analysis/statistics.h"
#include "decode/cursor.h"

/* Says which faults are listed as errors. TOTAL_LISTED_MISSING_CODE counts only those. */
struct error_filter {
	/*
	 * Is called once for each fault, and says whether to list it. It sets `*limit` to the most
	 * that it lists for that fault's file, or to 0 if it lists all.
	 */
	bool (*admits)(struct error_filter *filter, const struct mark *fault, uint32_t *limit);
};

/*
 * Fills empty statistics, which need freeing even if this fails. The listener hears the flow in the
 * same pass. It and the filter can be NULL.
 */
MUST_CHECK struct hwt_error *counts_gather(struct statistics *statistics, struct session *session,
					   struct error_filter *filter,
					   struct run_listener *listener);
