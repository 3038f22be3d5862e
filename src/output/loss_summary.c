#include "output/loss_summary.h"

#include <inttypes.h>
#include <stdio.h>

#include "image/locate/locate.h"
#include "output/plain_text.h"

void note_measure(const struct call_tree *tree, note_taker *take)
{
	if (!tree->is_timed)
		take("the trace has no fine time, so calls are measured in instructions");
	if (call_tree_is_modelled(tree))
		take(MODELLED_TIME_NOTICE);
}

void note_losses(const struct call_tree *tree, note_taker *take)
{
	for (enum loss loss = 0; loss < LOSS_GAP_KINDS; loss++) {
		uint64_t count = tree->losses.of[loss];
		const char *name = loss_words(loss)->name;
		char line[160];

		if (loss_is_rare(loss))
			snprintf(line, sizeof(line), "%s: %" PRIu64, name, count);
		else
			snprintf(line, sizeof(line), "trace was lost %" PRIu64 " time%s: %s", count,
				 count == 1 ? "" : "s", name);
		if (count)
			take(line);
	}
}

#define MOST_ABSENT_LINES 24

static const char *const outcomes[] = {
	[IMAGE_UNSOUGHT] = "not found",
	[IMAGE_FOUND] = "found, but has no instruction where the trace leads",
	[IMAGE_NOT_FOUND] = "not found",
	[IMAGE_UNREADABLE] = "cannot be read",
	[IMAGE_WRONG_BUILD_ID] = "has another build id, so it is not used",
	[IMAGE_WITHOUT_FILE] = "code that was made at run time",
};

static void write_places(const struct image_report *report, struct text *text)
{
	for (size_t i = 0; i < report->attempt_count; i++) {
		enum image_state outcome = report->attempts[i].outcome;
		text_printf(text, "    %-10s", i ? "" : "looked at");
		plain_text_append(text, report->attempts[i].path);
		if (outcome != IMAGE_NOT_FOUND)
			text_printf(text, " (%s)",
				    outcome == IMAGE_FOUND ? "used" : outcomes[outcome]);
		text_puts(text, "\n");
	}
}

static void write_cost(const struct missing_code *code, struct text *text)
{
	text_printf(text, "    cost      %" PRIu64 " visit%s", code->visits,
		    code->visits == 1 ? "" : "s");
	if (code->ns)
		text_printf(text, " and %" PRIu64 ".%03" PRIu64 " us", code->ns / 1000,
			    code->ns % 1000);
	if (code->visits)
		text_printf(text, ", at 0x%" PRIx64, code->lowest_ip);
	if (code->highest_ip > code->lowest_ip)
		text_printf(text, " to 0x%" PRIx64, code->highest_ip);
	text_puts(text, "\n");
}

static void write_code(const struct missing_code *code, struct text *text)
{
	text_puts(text, "  ");
	plain_text_append(text, code->name ? code->name : "[unknown]");
	text_printf(text, ": %s\n",
		    code->name ? outcomes[code->report.state] : "nothing was mapped there");
	if (code->build_id.size)
		text_printf(text, "    build id  %s\n", build_id_text(&code->build_id).digits);
	write_cost(code, text);
	write_places(&code->report, text);
	text_puts(text, "    to mend   ");
	plain_text_append(text, code->remedy);
	text_puts(text, "\n");
}

static void write_absent(const struct losses *losses, struct text *text)
{
	size_t shown = MIN(losses->absent.count, MOST_ABSENT_LINES);

	if (shown)
		text_puts(text, "  also absent, and perhaps entered while the path was lost:\n");
	for (size_t i = 0; i < shown; i++) {
		const struct absent_file *file = &losses->absent.items[i];
		text_puts(text, "    ");
		plain_text_append(text, file->name);
		if (file->build_id.size)
			text_printf(text, ", build id %s", build_id_text(&file->build_id).digits);
		text_puts(text, "\n");
	}
	if (shown < losses->absent.count)
		text_printf(text, "    and %zu more (stat --json lists them)\n",
			    losses->absent.count - shown);
}

void loss_summary_text(const struct losses *losses, struct text *text)
{
	for (enum loss loss = 0; loss < LOSS_GAP_KINDS; loss++) {
		const struct loss_words *words = loss_words(loss);
		if (!losses->counts.of[loss])
			continue;
		text_printf(text, "  %s: %" PRIu64, words->name, losses->counts.of[loss]);
		if (words->advice)
			text_printf(text, " (%s)", words->advice);
		text_puts(text, "\n");
	}
	vector_for_each(code, &losses->code)
		write_code(*code, text);
	write_absent(losses, text);
}

static void write_path(const struct image *image, const char *path, struct text *text)
{
	struct text place = {0};

	locate_describe(&image->search, path, &place);
	plain_text_append(text, place.failed ? path : place.data);
	text_free(&place);
}

static void write_wrong_file(const struct image *image, const char *path, const char *role,
			     struct text *text)
{
	text_puts(text, "hwtrace: warning: ");
	write_path(image, path, text);
	text_printf(text, " is of another build, so it is not used for the %s of ", role);
	plain_text_append(text, image->name);
	if (image->build_id.size)
		text_printf(text, ", build id %s", build_id_text(&image->build_id).digits);
	text_puts(text, "\n");
}

void loss_summary_flaw(const struct image *image, const char *flaw, struct text *text)
{
	write_path(image->symbol_owner, flaw, text);
	text_append(text, "", 1);
}

void loss_summary_wrong_files(const struct session *session, struct text *text)
{
	struct image *image;

	for (size_t i = 0; (image = history_image(session->history, i)); i++) {
		struct image_report report = image_report(image);
		if (report.wrong_binary && !loss_log_has_visited(&session->losses, image))
			write_wrong_file(image, report.wrong_binary, "symbols", text);
		if (report.wrong_debug_file)
			write_wrong_file(image, report.wrong_debug_file, "debug information", text);
		for (size_t j = 0; j < report.flaw_count; j++) {
			text_puts(text, "hwtrace: warning: ");
			write_path(image, report.flaws[j], text);
			text_puts(text, "\n");
		}
	}
}
