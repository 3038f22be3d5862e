#include "output/gap_summary.h"

#include <inttypes.h>

#include "image/locate/locate.h"
#include "output/plain_text.h"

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

static void write_cost(const struct gap_note *gap, struct text *text)
{
	text_printf(text, "    cost      %" PRIu64 " visit%s", gap->visits,
		    gap->visits == 1 ? "" : "s");
	if (gap->ns)
		text_printf(text, " and %" PRIu64 ".%03" PRIu64 " us", gap->ns / 1000,
			    gap->ns % 1000);
	if (gap->visits)
		text_printf(text, ", at 0x%" PRIx64, gap->lowest_ip);
	if (gap->highest_ip > gap->lowest_ip)
		text_printf(text, " to 0x%" PRIx64, gap->highest_ip);
	text_puts(text, "\n");
}

static void write_code(const struct gap_note *gap, struct text *text)
{
	text_puts(text, "  ");
	plain_text_append(text, gap->name ? gap->name : "[unknown]");
	text_printf(text, ": %s\n",
		    gap->name ? outcomes[gap->report.state] : "nothing was mapped there");
	if (gap->build_id.size)
		text_printf(text, "    build id  %s\n", build_id_text(&gap->build_id).digits);
	write_cost(gap, text);
	write_places(&gap->report, text);
	text_puts(text, "    to mend   ");
	plain_text_append(text, gap->remedy);
	text_puts(text, "\n");
}

static void write_absent(const struct gap_notes *gaps, struct text *text)
{
	size_t shown = MIN(gaps->absent.count, MOST_ABSENT_LINES);

	if (shown)
		text_puts(text, "  also absent, and perhaps entered while the path was lost:\n");
	for (size_t i = 0; i < shown; i++) {
		const struct absent_file *file = &gaps->absent.items[i];
		text_puts(text, "    ");
		plain_text_append(text, file->name);
		if (file->build_id.size)
			text_printf(text, ", build id %s", build_id_text(&file->build_id).digits);
		text_puts(text, "\n");
	}
	if (shown < gaps->absent.count)
		text_printf(text, "    and %zu more (stat --json lists them)\n",
			    gaps->absent.count - shown);
}

static void write_count(struct text *text, const char *name, uint64_t count, const char *note)
{
	if (count)
		text_printf(text, "  %s: %" PRIu64 "%s\n", name, count, note);
}

void gap_notes_text(const struct gap_notes *notes, struct text *text)
{
	const struct gap_counts *counts = &notes->counts;

	write_count(text, "hardware overflows", counts->overflows,
		    " (trace less, as with record --filter)");
	write_count(text, "trace buffers that filled up", counts->truncations,
		    " (record with a larger -m ,SIZE)");
	write_count(text, "sideband records lost", counts->lost_records,
		    " (record with a larger -m SIZE)");
	for (enum loss loss = 0; loss < LOSS_KINDS; loss++)
		if (counts->losses[loss])
			text_printf(text, "  %s: %" PRIu64 " (%s)\n", loss_words(loss)->name,
				    counts->losses[loss], loss_words(loss)->advice);
	write_count(text, "damaged packets, or trace that contradicts the code", counts->damaged,
		    " (script --itrace=e lists them)");
	write_count(text, "visits to missing code", counts->missing_code, "");
	vector_for_each(gap, &notes->code)
		write_code(*gap, text);
	write_absent(notes, text);
}

void gap_summary_text(const struct gaps *gaps, struct text *text)
{
	struct gap_notes notes = {0};

	text->failed |= !gap_notes_take(&notes, gaps);
	gap_notes_settle(&notes);
	gap_notes_text(&notes, text);
	gap_notes_free(&notes);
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

static void write_flaw(const struct image *image, const char *flaw, struct text *text)
{
	text_puts(text, "hwtrace: warning: ");
	write_path(image, flaw, text);
	text_puts(text, "\n");
}

void gap_summary_flaw(const struct image *image, const char *flaw, struct text *text)
{
	write_path(image->symbol_owner, flaw, text);
	text_append(text, "", 1);
}

void gap_summary_wrong_files(const struct gaps *gaps, const struct history *history,
			     struct text *text)
{
	struct image *image;

	for (size_t i = 0; (image = history_image(history, i)); i++) {
		struct image_report report = image_report(image);
		if (report.wrong_binary && !table_get(&gaps->code_by_image, (uintptr_t)image, 0))
			write_wrong_file(image, report.wrong_binary, "symbols", text);
		if (report.wrong_debug_file)
			write_wrong_file(image, report.wrong_debug_file, "debug information", text);
		for (size_t j = 0; j < report.flaw_count; j++)
			write_flaw(image, report.flaws[j], text);
	}
}
