#include "analysis/profile/loops.h"

static bool open_node(struct loop_finder *finder, size_t index)
{
	struct flow_node *node = &finder->nodes.items[index];

	node->state = NODE_OPEN;
	node->next_edge = vector_count_leading(edge, &finder->edges, edge->from < index);
	return vector_push(&finder->path, index);
}

static bool search_from(struct loop_finder *finder, size_t start)
{
	if (!open_node(finder, start))
		return false;
	while (finder->path.count) {
		size_t index = *vector_last(&finder->path);
		struct flow_node *node = &finder->nodes.items[index];

		if (node->next_edge == finder->edges.count ||
		    finder->edges.items[node->next_edge].from != index) {
			node->state = NODE_DONE;
			finder->path.count--;
			continue;
		}
		const struct flow_edge *edge = &finder->edges.items[node->next_edge++];
		struct flow_node *next = &finder->nodes.items[edge->to];
		if (next->state == NODE_OPEN)
			next->repeats += edge->count;
		else if (next->state == NODE_UNSEEN && !open_node(finder, edge->to))
			return false;
	}
	return true;
}

bool loops_find(struct loop_finder *finder)
{
	vector_for_each(edge, &finder->edges)
		finder->nodes.items[edge->to].inflow += edge->count;
	/* It is entered where more ran than its edges bring. */
	vector_for_each(node, &finder->nodes)
		if (node->state == NODE_UNSEEN && node->runs > node->inflow &&
		    !search_from(finder, node - finder->nodes.items))
			return false;
	return true;
}

void loop_finder_free(struct loop_finder *finder)
{
	vector_free(&finder->nodes);
	vector_free(&finder->edges);
	vector_free(&finder->path);
}
