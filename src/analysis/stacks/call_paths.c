#include "analysis/stacks/call_paths.h"

#include <string.h>

#include "base/limits.h"

typedef VECTOR(struct call_node *) node_list_t;

void figures_add(struct figures *sum, const struct figures *more)
{
	sum->calls += more->calls;
	sum->guessed += more->guessed;
	sum->unfinished += more->unfinished;
	clocks_add(&sum->self, more->self);
	clocks_add(&sum->total, more->total);
	sum->self_waiting += more->self_waiting;
	sum->total_waiting += more->total_waiting;
}

static uint64_t place_of(const struct function *function)
{
	const struct mapping *mapping = function->mapping;
	return mapping ? function->address - mapping->start + mapping->offset : function->address;
}

int functions_compare(const struct function *a, const struct function *b)
{
	int order = strcmp(a->name, b->name);

	if (!order)
		order = strcmp(function_binary(a), function_binary(b));
	return order ? order : COMPARE(place_of(a), place_of(b));
}

static struct call_node *new_node(struct call_nodes *nodes, struct call_node *parent,
				  const struct function *function)
{
	struct call_node *node = nodes->spare;

	if (node)
		nodes->spare = node->next_sibling;
	else if (++nodes->count <= LIMIT_CALL_PATHS)
		node = arena_alloc(&nodes->arena, sizeof(*node));
	if (node)
		*node = (struct call_node){.function = function, .parent = parent};
	return node;
}

static NEVER_INLINE struct call_node *add_child(struct call_nodes *nodes, struct call_node *parent,
						const struct function *function,
						struct call_node **link)
{
	struct call_node *first = parent->first_child, *node = new_node(nodes, parent, function);

	if (node && first) {
		node->next_sibling = first->next_sibling;
		first->next_sibling = node;
	}
	return *link = node;
}

struct call_node *call_node_child(struct call_nodes *nodes, struct call_node *parent,
				  const struct function *function)
{
	struct call_node **link = &parent->first_child;

	for (uint32_t bits = function->id; *link; link = &(*link)->by_bit[bits & 1], bits >>= 1)
		if ((*link)->function == function)
			return *link;
	return add_child(nodes, parent, function, link);
}

struct call_node *call_node_enclose(struct call_nodes *nodes, struct call_node *root,
				    const struct function *function)
{
	struct call_node *node = new_node(nodes, root, function);
	if (!node)
		return NULL;

	node->first_child = root->first_child;
	root->first_child = node;
	for (struct call_node *child = node->first_child; child; child = child->next_sibling)
		child->parent = node;
	return node;
}

struct call_node *call_node_skip(const struct call_node *node, size_t *depth)
{
	for (; *depth; --*depth, node = node->parent)
		if (node->next_sibling)
			return node->next_sibling;
	return NULL;
}

struct call_node *call_node_next(const struct call_node *node, size_t *depth)
{
	if (!node->first_child)
		return call_node_skip(node, depth);
	++*depth;
	return node->first_child;
}

bool call_node_merge(struct call_nodes *nodes, struct call_node *into, const struct call_node *root,
		     size_t max_depth)
{
	size_t depth = 0, depth_into = 0;

	for (const struct call_node *node = call_node_next(root, &depth); node;
	     node = call_node_next(node, &depth)) {
		for (; depth_into >= depth; depth_into--)
			into = into->parent;
		if (depth > max_depth) {
			clocks_add(&into->figures.self, node->figures.self);
			into->figures.self_waiting += node->figures.self_waiting;
			continue;
		}
		into = call_node_child(nodes, into, node->function);
		if (!into)
			return false;
		depth_into++;
		figures_add(&into->figures, &node->figures);
	}
	return true;
}

static struct call_node *first_leaf(struct call_node *node)
{
	while (node->first_child)
		node = node->first_child;
	return node;
}

static struct call_node *next_after_children(const struct call_node *node)
{
	return node->next_sibling ? first_leaf(node->next_sibling) : node->parent;
}

void call_node_clear(struct call_nodes *nodes, struct call_node *root)
{
	for (struct call_node *node = first_leaf(root), *next; node != root; node = next) {
		next = next_after_children(node);
		node->next_sibling = nodes->spare;
		nodes->spare = node;
	}
	root->first_child = NULL;
}

static int compare_nodes(const void *left, const void *right)
{
	const struct call_node *a = *(struct call_node *const *)left;
	const struct call_node *b = *(struct call_node *const *)right;
	int order = COMPARE(b->figures.total.ns, a->figures.total.ns);

	if (!order)
		order = COMPARE(b->figures.total.instructions, a->figures.total.instructions);
	return order ? order : functions_compare(a->function, b->function);
}

static bool finish_one(struct call_node *node, node_list_t *children)
{
	struct call_node **link = &node->first_child;

	children->count = 0;
	node->figures.total = node->figures.self;
	node->figures.total_waiting = node->figures.self_waiting;
	for (struct call_node *child = node->first_child; child; child = child->next_sibling) {
		clocks_add(&node->figures.total, child->figures.total);
		node->figures.total_waiting += child->figures.total_waiting;
		if (!vector_push(children, child))
			return false;
	}
	vector_sort(children, compare_nodes);
	vector_for_each(child, children) {
		*link = *child;
		link = &(*child)->next_sibling;
	}
	*link = NULL;
	return true;
}

bool call_node_finish(struct call_node *root)
{
	node_list_t children = {0};
	struct call_node *node = first_leaf(root);

	while (node && finish_one(node, &children))
		node = next_after_children(node);
	vector_free(&children);
	return !node;
}
