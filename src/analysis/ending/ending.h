/*
 * How a run ended. ending_find() notes where each thread last left its code (departures.h), decides
 * which end to tell of (verdict.h), and looks at that one in a second pass (scene.h).
 */
#pragma once

#include "analysis/ending/places.h"
#include "analysis/ending/verdict.h"

enum {
	ENDING_USUAL_LIMIT = 10,
	ENDING_MOST_LIMIT = 1000,
};

/* A zeroed one is ready. It must not outlive the session. */
struct ending {
	/* Never empty. The scene is of the first. */
	verdict_list verdicts;
	struct scene scene;
	place_list stack, stack_before_stray, lines;
	struct place stray_target, stray_expected;
	/* The instruction at which the thread was stopped. It can be empty. */
	struct text instruction;

	struct inlines inlines;
	struct calls calls;
	struct departures departures;
};

/* `limit` is the most calls and lines, or 0. The ending needs freeing even if this fails. */
MUST_CHECK struct hwt_error *ending_find(struct ending *ending, struct session *session,
					 uint32_t limit);

void ending_free(struct ending *ending);
