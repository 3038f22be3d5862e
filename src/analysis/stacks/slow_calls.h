/*
 * Gives a call tree's slow calls the NAME#N that selects them. Numbers count a function's namesakes
 * and inlined copies too, and the calls outside a selected one, of which a tree knows nothing. So
 * this takes a pass of its own, which is the very one that call_select() numbers calls with.
 */
#pragma once

#include "analysis/stacks/call_figures.h"

/* For the functions that function_is_named() so, or all if it is NULL. The losses stay the tree's.
 */
MUST_CHECK struct hwt_error *slow_calls_name(struct call_tree *tree, struct session *session,
					     const char *name);
