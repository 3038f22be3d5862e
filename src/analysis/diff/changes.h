/*
 * What each function's own instructions, calls and time come to in two runs, which can be of two
 * builds. A function is known by its binary and its name. Its clones and its inlined copies count
 * as the function itself, so a compiler's change of mind does not look like a change of the code.
 */
#pragma once

#include "analysis/diff/builds.h"
#include "analysis/stacks/call_tree.h"

struct amounts {
	uint64_t instructions, calls;
	/* Running, and so without the waiting. */
	uint64_t ns;
};

struct change {
	/* Without a clone's suffix. */
	const char *name;
	/* The first that stands for it in each run, or NULL. */
	const struct function *functions[SIDES];
	struct amounts amounts[SIDES];
	/* Some of it ran as inlined copies. */
	bool is_inlined[SIDES];
};

/* A zeroed one is empty. It must not outlive the sessions. */
struct changes {
	/* The greatest change of instructions first, and then that of calls and of time. */
	VECTOR(struct change) all;
	struct amounts totals[SIDES];
	struct call_tree trees[SIDES];
	struct arena arena;
};

/* It needs freeing even if this fails. */
MUST_CHECK struct hwt_error *changes_find(struct changes *changes,
					  struct session *const sessions[SIDES]);

static inline bool changes_are_timed(const struct changes *changes)
{
	return changes->trees[0].is_timed && changes->trees[1].is_timed;
}

void changes_free(struct changes *changes);
