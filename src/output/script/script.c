#include "output/script/script.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "flow/sequence.h"
#include "output/script/printer.h"

static void fail(struct printer *printer, struct hwt_error *error)
{
	printer->error = error;
	printer->sink.failed = true;
}

void printer_write(struct printer *printer)
{
	struct text *out = &printer->out;

	if (!printer->error && (out->failed || printer->scratch.failed))
		fail(printer, error_no_memory());
	for (size_t done = 0; !printer->error && done < out->size;) {
		ssize_t written = write(printer->fd, out->data + done, out->size - done);
		if (written >= 0)
			done += written;
		else if (errno != EINTR)
			fail(printer, error_os("cannot write the output"));
	}
	out->size = 0;
}

static void take_sample(struct sink *sink, const struct sample *sample)
{
	struct printer *printer = (struct printer *)sink;

	line_print_sample(printer, sample);
	printer_write_if_full(printer);
}

static void take_fault(struct sink *sink, const struct fault_report *report)
{
	struct printer *printer = (struct printer *)sink;
	struct text *out = &printer->out;

	text_puts(out, " instruction trace error type 1 time ");
	if (report->time)
		text_printf(out, "%" PRIu64 ".%09" PRIu64, report->time / 1000000000,
			    report->time % 1000000000);
	else
		text_puts(out, "0");
	text_printf(out, " cpu %d pid %d tid %d ip %#" PRIx64 " code %d: %s\n", report->cpu,
		    report->pid, report->tid, report->ip, report->fault,
		    fault_message(report->fault));
	printer_write_if_full(printer);
}

static void take_record(struct sink *sink, moment_t index)
{
	struct printer *printer = (struct printer *)sink;
	const struct recording *recording = printer->session->recording;
	if (recording_record_type(recording, index) != PERF_RECORD_SAMPLE)
		return;

	struct record record;
	recording_record(recording, index, &record);
	if (record.event)
		line_print_recorded(printer, &record, index);
	printer_write_if_full(printer);
}

static void printer_free(struct printer *printer)
{
	for (size_t i = 0; i < SYNTHESIZED_EVENTS; i++)
		text_free(&printer->starts[i].text);
	line_layouts_free(&printer->layouts);
	text_free(&printer->out);
	text_free(&printer->scratch);
	table_free(&printer->places);
	vector_free(&printer->blocks);
	arena_free(&printer->arena);
}

struct hwt_error *script_print(struct session *session, const struct script_options *options,
			       int fd)
{
	struct printer printer = {
		.sink = {.sample = take_sample,
			 .branch_run = print_branch_run,
			 .fault = take_fault,
			 .record = take_record},
		.session = session,
		.options = options,
		.fd = fd,
	};
	struct hwt_error *error =
		line_layouts_init(&printer.layouts, session, &options->itrace, &options->fields);

	if (printer.layouts.synthesized[SAMPLE_BRANCH].fields & FIELD_TIME)
		printer.sink.time_grain = options->nanoseconds ? 1 : 1000;
	if (!error)
		error = sequence_run(session, &options->itrace, &printer.sink);
	printer_write(&printer);
	if (error)
		error_free(printer.error);
	else
		error = printer.error;
	printer_free(&printer);
	return error;
}
