/*
 * Narrower views of a tree of paths: what one function calls, who calls it, and the frames of some
 * binaries alone. Each takes the place of the paths under a finished root.
 */
#pragma once

#include "analysis/stacks/call_figures.h"
#include "decode/selection.h"

/* A zeroed one keeps all. */
struct call_focus {
	/* As function_is_named() takes it. Its outermost calls become the roots. */
	const char *function;
	/* Under those roots are then their callers, each with the cost of the calls made through
	 * it. */
	bool shows_callers;
	/* Other binaries' code counts as its caller's own. NULL or empty for all. */
	const name_list *binaries;
};

/* For the tree's root and those of its threads. False when memory runs out. */
bool call_focus_apply(struct call_tree *tree, const struct call_focus *focus);

/* A binary is listed by its path, or by the last part of that. */
bool call_focus_takes_binary(const struct call_focus *focus, const char *path);
