/* One function up close: its figures, a histogram of its durations, and its slowest calls. */
#include <inttypes.h>

#include "output/plain_text.h"
#include "output/report/formats.h"

enum {
	BAR_WIDTH = 40,
	/* What the numbers beside a bar take. */
	LABEL_WIDTH = 35,
};

static struct short_text format_duration(const struct report *report, uint64_t duration)
{
	struct short_text result;

	if (report->tree.is_timed)
		return format_time(duration);
	snprintf(result.text, sizeof(result.text), "%" PRIu64, duration);
	return result;
}

static void print_figures(const struct report *report, const struct row *row)
{
	const struct figures *figures = &row->function->figures;

	printf("  calls         %" PRIu64 "\n", figures->calls);
	if (figures->guessed || figures->unfinished)
		printf("  no duration   %" PRIu64 " whose beginning was not traced, %" PRIu64
		       " unfinished\n",
		       figures->guessed, figures->unfinished);
	printf("  instructions  %" PRIu64 " self, %" PRIu64 " total\n", figures->self.instructions,
	       figures->total.instructions);
	if (report->tree.is_timed)
		printf("  time          %s self, %s total\n", format_time(figures->self.ns).text,
		       format_time(figures->total.ns).text);
	if (row->function->durations.count)
		printf("  a call        %s least, %s median, %s p99, %s longest\n",
		       format_duration(report, row->values[VALUE_LEAST]).text,
		       format_duration(report, row->values[VALUE_MEDIAN]).text,
		       format_duration(report, row->values[VALUE_P99]).text,
		       format_duration(report, row->values[VALUE_LONGEST]).text);
}

static size_t longest_bar(const struct report *report)
{
	size_t width = report->request->width;
	return width ? MIN(MAX(width, LABEL_WIDTH + 1) - LABEL_WIDTH, BAR_WIDTH) : BAR_WIDTH;
}

static void print_histogram(const struct report *report, const struct durations *durations,
			    struct text *line)
{
	struct histogram histogram = durations_histogram(durations);
	uint64_t most = 1;

	for (size_t i = 0; i < histogram.count; i++)
		most = MAX(most, histogram.bars[i].count);
	printf("\n  %9s %9s %11s\n", "from", "to", "calls");
	for (size_t i = 0; i < histogram.count; i++) {
		const struct histogram_bar *bar = &histogram.bars[i];
		text_printf(line, "  %9s %9s %11" PRIu64 "  ",
			    format_duration(report, bar->first).text,
			    format_duration(report, bar->last).text, bar->count);
		/* Rounded up, as the rare calls are the ones that matter. */
		for (size_t left = (bar->count * longest_bar(report) + most - 1) / most; left;
		     left--)
			text_puts(line, "#");
		print_line(line);
	}
}

static void print_slowest(const struct report *report, const struct function_figures *function,
			  struct text *line)
{
	puts("\n  The slowest calls:");
	for (size_t i = 0; i < function->slowest_count; i++) {
		const struct slow_call *call = &function->slowest[i];
		const struct task *task = &call->thread->context.task;

		text_printf(line, "  %9s  ", format_duration(report, call->duration).text);
		if (task->tid >= 0)
			text_printf(line, "--tid %d ", task->tid);
		if (report->tree.is_timed)
			text_printf(line, "--time %s", format_window(call->window).text);
		else
			text_printf(line, "(ends at the thread's instruction %" PRIu64 ")",
				    call->ended_at);
		print_line(line);
	}
}

bool report_print_functions(const struct report *report)
{
	struct text line = {0};

	vector_for_each(row, &report->rows) {
		plain_text_append(&line, row->name);
		text_puts(&line, " in ");
		plain_text_append(&line, row->binary);
		print_line(&line);
		print_figures(report, row);
		if (row->function->durations.count) {
			print_histogram(report, &row->function->durations, &line);
			print_slowest(report, row->function, &line);
		}
		putchar('\n');
	}
	if (report->left_out)
		printf("(%zu more of that name: --limit 0 shows all)\n", report->left_out);

	bool failed = line.failed;
	text_free(&line);
	return !failed;
}
