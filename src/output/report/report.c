#include "output/report/report.h"

#include <stdio.h>

#include "output/report/formats.h"
#include "output/report/notes.h"

static void print_note(const char *line)
{
	printf("(%s)\n", line);
}

static bool print_rows(const struct report *report)
{
	const struct report_request *request = report->request;

	if (request->format == REPORT_JSON)
		return report_print_json(report);
	if (request->format == REPORT_CSV)
		return report_print_csv(report);
	return request->function ? report_print_functions(report) : report_print_table(report);
}

static void print_notes(const struct report *report)
{
	const struct report_request *request = report->request;
	note_taker *take = request->format == REPORT_TEXT ? print_note : request->warn;

	/* JSON has members for all of this, and source lines have no times. */
	if (request->format == REPORT_JSON)
		return;
	if (request->group != GROUP_LINE)
		note_measure(&report->tree, take);
	note_losses(&report->tree, take);
}

struct hwt_error *report_print(struct session *session, const struct report_request *request)
{
	struct report report = {.request = request};
	struct hwt_error *error = report_build(&report, session);

	if (!error && !print_rows(&report))
		error = error_no_memory();
	if (!error)
		print_notes(&report);
	report_free(&report);
	return error;
}
