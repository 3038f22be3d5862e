#include "analysis/stacks/call_focus.h"

struct narrowing {
	const struct call_focus *focus;
	struct call_nodes *nodes;
	/* By the function's id. */
	bool *is_kept, *is_named;
};

bool call_focus_takes_binary(const struct call_focus *focus, const char *path)
{
	return !focus->binaries || name_list_takes_file(focus->binaries, path);
}

static void add_own_code(struct figures *sum, const struct figures *more)
{
	clocks_add(&sum->self, more->self);
	sum->self_waiting += more->self_waiting;
}

/* Adds a node and all under it. What has no kept frame above it is left out. */
static bool add_callees(const struct narrowing *narrowing, struct call_node *root,
			const struct call_node *top)
{
	/* By depth: where the callees of the node there go. */
	VECTOR(struct call_node *) places = {0};
	size_t depth = 0;
	bool is_sound = true;

	for (const struct call_node *node = top; node && is_sound;
	     node = call_node_next(node, &depth)) {
		struct call_node *place = depth ? places.items[depth - 1] : root;

		if (node->function && (node == top || narrowing->is_kept[node->function->id])) {
			if ((place = call_node_child(narrowing->nodes, place, node->function)))
				figures_add(&place->figures, &node->figures);
		} else if (place != root) {
			add_own_code(&place->figures, &node->figures);
		}
		places.count = depth;
		is_sound = place && vector_push(&places, place);
	}
	vector_free(&places);
	return is_sound;
}

/* The cost goes to the end of the chain, from where call_node_finish() adds it up. */
static bool add_callers(const struct narrowing *narrowing, struct call_node *place,
			const struct call_node *called)
{
	const struct figures *figures = &called->figures;

	for (const struct call_node *node = called; node->function; node = node->parent) {
		if (node != called && !narrowing->is_kept[node->function->id])
			continue;
		if (!(place = call_node_child(narrowing->nodes, place, node->function)))
			return false;
		figures_add(&place->figures, &(struct figures){.calls = figures->calls,
							       .guessed = figures->guessed,
							       .unfinished = figures->unfinished});
	}
	add_own_code(&place->figures, &(struct figures){.self = figures->total,
							.self_waiting = figures->total_waiting});
	return true;
}

static bool add_named(const struct narrowing *narrowing, struct call_node *into,
		      const struct call_node *root)
{
	size_t depth = 0;

	for (const struct call_node *node = call_node_next(root, &depth); node;) {
		if (!narrowing->is_named[node->function->id]) {
			node = call_node_next(node, &depth);
			continue;
		}
		if (!(narrowing->focus->shows_callers ? add_callers : add_callees)(narrowing, into,
										   node))
			return false;
		node = call_node_skip(node, &depth);
	}
	return true;
}

static bool narrow(const struct narrowing *narrowing, struct call_node *root)
{
	struct call_node narrowed = {0};

	if (!(narrowing->focus->function ? add_named : add_callees)(narrowing, &narrowed, root))
		return false;
	call_node_clear(narrowing->nodes, root);
	*root = narrowed;
	for (struct call_node *child = root->first_child; child; child = child->next_sibling)
		child->parent = root;
	return call_node_finish(root);
}

bool call_focus_apply(struct call_tree *tree, const struct call_focus *focus)
{
	if (!focus->function && !(focus->binaries && focus->binaries->count))
		return true;

	size_t count = 0;
	vector_for_each(each, &tree->functions)
		count = MAX(count, (*each)->function->id + (size_t)1);

	bool *marks = calloc(2 * count + 1, sizeof(bool));
	if (!marks)
		return false;

	struct narrowing narrowing = {focus, &tree->nodes, marks, marks + count};
	vector_for_each(each, &tree->functions) {
		const struct function *function = (*each)->function;
		narrowing.is_kept[function->id] =
			call_focus_takes_binary(focus, function_binary(function));
		narrowing.is_named[function->id] =
			focus->function && function_is_named(function, focus->function);
	}

	bool is_sound = narrow(&narrowing, &tree->root);
	vector_for_each(thread, &tree->threads)
		is_sound = is_sound && narrow(&narrowing, &(*thread)->root);
	free(marks);
	return is_sound;
}
