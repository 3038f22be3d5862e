/* The paths of calls that the page's flame graph shows, in the form that flame.js reads. */
#pragma once

#include "analysis/stacks/call_tree.h"
#include "base/text.h"

struct flame_cut {
	/* A frame is left out if its thread's total can be halved this often and be no smaller. */
	unsigned halvings;
	uint64_t frames_left_out;
};

/* Leaves out nothing unless there are more frames than a browser handles with ease. */
struct flame_cut flame_choose_cut(const struct call_tree *tree);

/* A JSON array. Functions go by their own `index`. */
void flame_print_nodes(struct text *out, const struct call_node *root, struct flame_cut cut);
