#include "output/report/html_flame.h"

enum {
	COMFORTABLE_FRAMES = 150000,
	/* Past this, a frame is far narrower than a pixel. Wider ones stay, however many. */
	INVISIBLE_HALVINGS = 14,
	MOST_HALVINGS = 64,
};

static unsigned halvings_to(uint64_t part, uint64_t whole)
{
	return part ? 63 - __builtin_clzll(whole / part | 1) : MOST_HALVINGS;
}

/* By the measure in which it is wider. A callee's is never less than its caller's. */
static unsigned narrowness(const struct call_node *node, const struct call_node *root)
{
	struct clocks part = node->figures.total, whole = root->figures.total;
	return MIN(halvings_to(part.ns, whole.ns),
		   halvings_to(part.instructions, whole.instructions));
}

static void count_frames(const struct call_node *root, uint64_t *by_narrowness)
{
	size_t depth = 0;
	for (const struct call_node *node = root; (node = call_node_next(node, &depth));)
		by_narrowness[narrowness(node, root)]++;
}

struct flame_cut flame_choose_cut(const struct call_tree *tree)
{
	uint64_t frames[MOST_HALVINGS + 1] = {0}, kept = 0;
	vector_for_each(thread, &tree->threads)
		count_frames(&(*thread)->root, frames);

	struct flame_cut cut = {0};
	for (; cut.halvings <= MOST_HALVINGS; cut.halvings++) {
		kept += frames[cut.halvings];
		if (kept > COMFORTABLE_FRAMES && cut.halvings >= INVISIBLE_HALVINGS)
			break;
	}
	for (unsigned halvings = cut.halvings; halvings <= MOST_HALVINGS; halvings++)
		cut.frames_left_out += frames[halvings];
	return cut;
}

static void print_node(struct text *out, const struct call_node *node, size_t depth)
{
	const struct figures *figures = &node->figures;
	const uint64_t fields[] = {
		depth - 1,	   node->function->index,	figures->calls,
		figures->total.ns, figures->total.instructions, figures->guessed,
	};
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		text_puts(out, i ? "," : "");
		text_decimal(out, fields[i], 0, ' ');
	}
}

void flame_print_nodes(struct text *out, const struct call_node *root, struct flame_cut cut)
{
	const char *separator = "";
	size_t depth = 0;

	text_puts(out, "[");
	for (const struct call_node *node = call_node_next(root, &depth); node;) {
		if (narrowness(node, root) >= cut.halvings) {
			node = call_node_skip(node, &depth);
			continue;
		}
		text_puts(out, separator);
		print_node(out, node, depth);
		separator = ",";
		node = call_node_next(node, &depth);
	}
	text_puts(out, "]");
}
