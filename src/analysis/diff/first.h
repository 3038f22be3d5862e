/* `diff --first`: where two runs of one build part, thread by thread, with the first one first. */
#pragma once

#include "analysis/diff/partings.h"
#include "analysis/stacks/calls.h"

/* A zeroed one is empty. It must not outlive the sessions. */
struct first_difference {
	/* By outcome, and those that have parted by time. There is at least one. */
	partings_t partings;
	/* They hold the functions of the stacks. */
	struct calls calls[SIDES];
};

/* `binaries` is as struct code_choice takes it. It needs freeing even if this fails. */
MUST_CHECK struct hwt_error *first_difference_find(struct first_difference *first,
						   struct session *const sessions[SIDES],
						   const name_list *binaries);

void first_difference_free(struct first_difference *first);
