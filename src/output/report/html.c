/* The report as one page that needs nothing else: page.html, with its style, code and data. */
#include <inttypes.h>

#include "analysis/stacks/call_tree.h"
#include "analysis/stacks/slow_calls.h"
#include "base/output_file.h"
#include "base/text.h"
#include "output/human_text.h"
#include "output/plain_text.h"
#include "output/report/report.h"
#include "output/report/triggers.h"

/* Which frames the flame graph leaves out, so that a browser can cope with it. */
struct flame_cut {
	/* A frame is left out if its thread's total can be halved this often and be no smaller. */
	unsigned halvings;
	uint64_t frames_left_out;
};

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

/* In halvings of time or of instructions, whichever are fewer. Callees are never wider. */
static unsigned narrowness(const struct call_node *node, const struct call_node *root)
{
	struct clocks part = node->figures.total, whole = root->figures.total;
	return MIN(halvings_to(part.ns, whole.ns),
		   halvings_to(part.instructions, whole.instructions));
}

/* Leaves out nothing unless there are more frames than a browser handles with ease. */
static struct flame_cut flame_choose_cut(const struct call_tree *tree)
{
	uint64_t frames[MOST_HALVINGS + 1] = {0}, kept = 0;
	vector_for_each(thread, &tree->threads) {
		const struct call_node *root = &(*thread)->root;
		size_t depth = 0;
		for (const struct call_node *node = root; (node = call_node_next(node, &depth));)
			frames[narrowness(node, root)]++;
	}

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

/* A JSON array. Functions go by their own `index`. */
static void flame_print_nodes(struct text *out, const struct call_node *root, struct flame_cut cut)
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

/* The build has the assembler look in this folder. */
#define EMBED(name, file)                                                                          \
	__asm__(".pushsection .rodata\n" #name ": .incbin \"" file "\"\n.byte 0\n.popsection");    \
	extern const char(name)[] __attribute__((visibility("hidden")))

EMBED(report_page_html, "page.html");
EMBED(report_page_css, "page.css");
EMBED(report_page_js, "page.js");
EMBED(report_flame_js, "flame.js");

/* Without a '<', nothing in a string can end the script element that holds it. */
static int append_escaped(const char *json, size_t size, void *out)
{
	for (size_t i = 0; i < size; i++) {
		if (json[i] == '<')
			text_puts(out, "\\u003c");
		else
			text_append(out, &json[i], 1);
	}
	return 0;
}

static void print_string(struct text *out, const char *before, const char *string)
{
	json_t *json = plain_text_json(string);
	text_puts(out, before);
	if (!json || json_dump_callback(json, append_escaped, out, JSON_ENCODE_ANY))
		out->failed = true;
	json_decref(json);
}

static void print_number(struct text *out, const char *key, uint64_t value)
{
	text_printf(out, ",\"%s\":%" PRIu64, key, value);
}

static void print_durations(struct text *out, const struct durations *durations)
{
	print_number(out, "least", durations->least);
	print_number(out, "median", durations_percentile(durations, 50));
	print_number(out, "p99", durations_percentile(durations, 99));
	print_number(out, "longest", durations->longest);

	struct histogram histogram = durations_histogram(durations);
	text_puts(out, ",\"histogram\":[");
	for (size_t i = 0; i < histogram.count; i++) {
		const struct histogram_bar *bar = &histogram.bars[i];
		text_printf(out, "%s[%" PRIu64 ",%" PRIu64 ",%" PRIu64 "]", i ? "," : "",
			    bar->first, bar->last, bar->count);
	}
	text_puts(out, "]");
}

static void print_slow_call(struct text *out, const struct slow_call *call, bool is_timed)
{
	text_printf(out, "{\"tid\":%d", (int)call->thread->context.task.tid);
	print_number(out, "duration", call->duration);
	print_number(out, "endedAt", call->ended_at);
	if (call->option)
		print_string(out, ",\"option\":", call->option);
	if (is_timed)
		print_string(out, ",\"window\":", format_window(call->window).text);
	text_puts(out, "}");
}

static void print_function(struct text *out, const struct function_figures *row, bool is_timed)
{
	print_string(out, "{\"name\":", row->function->name);
	print_string(out, ",\"binary\":", function_binary(row->function));
	print_number(out, "index", row->function->index);
	if (row->function->is_inlined)
		text_puts(out, ",\"inlined\":true");
	print_number(out, "calls", row->figures.calls);
	print_number(out, "selfTime", row->figures.self.ns);
	print_number(out, "totalTime", row->figures.total.ns);
	print_number(out, "selfInstructions", row->figures.self.instructions);
	print_number(out, "totalInstructions", row->figures.total.instructions);
	if (row->durations.count)
		print_durations(out, &row->durations);
	text_puts(out, ",\"slowest\":[");
	for (size_t i = 0; i < row->slowest_count; i++) {
		text_puts(out, i ? "," : "");
		print_slow_call(out, &row->slowest[i], is_timed);
	}
	text_puts(out, "]}");
}

static void print_functions(struct text *out, const struct call_tree *tree)
{
	text_puts(out, ",\"functions\":[");
	vector_for_each(each, &tree->functions) {
		text_puts(out, each != tree->functions.items ? ",\n" : "");
		print_function(out, *each, tree->has_windows);
	}
	text_puts(out, "]");
}

static void print_threads(struct text *out, const struct call_tree *tree)
{
	struct flame_cut cut = flame_choose_cut(tree);
	print_number(out, "pruned", cut.frames_left_out);
	text_puts(out, ",\"threads\":[");
	for (size_t i = 0; i < tree->threads.count; i++) {
		const struct thread_figures *row = tree->threads.items[i];
		const struct task *task = &row->thread->context.task;
		text_printf(out, "%s{\"tid\":%d", i ? ",\n" : "", (int)task->tid);
		print_string(out, ",\"name\":", task->comm);
		print_number(out, "time", row->root.figures.total.ns);
		print_number(out, "instructions", row->root.figures.total.instructions);
		text_puts(out, ",\"nodes\":");
		flame_print_nodes(out, &row->root, cut);
		text_puts(out, "}");
	}
	text_puts(out, "]");
}

static void print_losses(struct text *out, const struct loss_counts *losses)
{
	const char *start = "{\"cause\":";

	text_puts(out, ",\"losses\":[");
	for (enum loss loss = 0; loss < LOSS_GAP_KINDS; loss++) {
		if (!losses->of[loss])
			continue;
		print_string(out, start, loss_words(loss)->name);
		print_number(out, "count", losses->of[loss]);
		text_puts(out, "}");
		start = ",{\"cause\":";
	}
	text_puts(out, "]");
}

static void print_trigger(void *context, const char *line)
{
	struct text *out = context;
	print_string(out, out->data[out->size - 1] == '[' ? "" : ",", line);
}

static void print_triggers(struct text *out, const struct recording *recording, bool is_timed)
{
	text_puts(out, ",\"triggers\":[");
	if (!out->failed && !triggers_note(recording, is_timed, print_trigger, out))
		out->failed = true;
	text_puts(out, "]");
}

static void print_data(struct text *out, const struct call_tree *tree,
		       const struct recording *recording)
{
	print_string(out, "{\"title\":", short_file_name(recording->path));
	print_number(out, "timed", tree->is_timed);
	print_number(out, "cycles", tree->weight == WEIGHT_CYCLES);
	print_number(out, "windows", tree->has_windows);
	print_number(out, "emulated", tree->is_emulated);
	print_losses(out, &tree->losses);
	print_triggers(out, recording, tree->has_windows);
	print_functions(out, tree);
	print_threads(out, tree);
	text_puts(out, "}");
}

/* Copies the template as far as a slot, and returns what follows that. */
static const char *copy_until(struct text *out, const char *template, const char *slot)
{
	const char *found = strstr(template, slot);
	text_append(out, template, found - template);
	return found + strlen(slot);
}

static void print_page(struct text *out, const struct call_tree *tree,
		       const struct recording *recording)
{
	const char *rest = copy_until(out, report_page_html, "{{style}}");
	text_puts(out, report_page_css);
	rest = copy_until(out, rest, "{{data}}");
	print_data(out, tree, recording);
	rest = copy_until(out, rest, "{{script}}");
	text_puts(out, report_flame_js);
	text_puts(out, report_page_js);
	text_puts(out, rest);
}

static struct hwt_error *keep_binaries(struct call_tree *tree, const struct call_focus *focus)
{
	size_t kept = 0;

	if (!call_focus_apply(tree, focus))
		return error_no_memory();
	vector_for_each(each, &tree->functions)
		if (call_focus_takes_binary(focus, function_binary((*each)->function)))
			tree->functions.items[kept++] = *each;
	tree->functions.count = kept;
	return kept ? NULL : report_lacks_binaries();
}

struct hwt_error *report_html_write(struct session *session, const struct report_request *request,
				    const char *path)
{
	struct call_tree tree = {.weight = request->weight,
				 .calls.inlines_all = request->shows_inlined};
	struct text page = {0};
	struct hwt_error *error = call_tree_build(&tree, session, CALL_TREE_THREAD_PATHS);

	if (!error)
		error = keep_binaries(&tree, &request->focus);
	if (!error)
		error = slow_calls_name(&tree, session, NULL);
	if (!error) {
		print_page(&page, &tree, session->recording);
		error = page.failed ? error_no_memory()
				    : output_file_save(path, 0, page.data, page.size);
	}
	text_free(&page);
	call_tree_free(&tree);
	return error;
}
