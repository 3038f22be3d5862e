#include "perf/script/script.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "input/perf/deferred_chains.h"
#include "perf/perf_stacks.h"
#include "perf/script/printer.h"
#include "perf/sequence.h"

void printer_fail(struct printer *printer, struct hwt_error *error)
{
	if (printer->error)
		error_free(error);
	else
		printer->error = error;
	printer->sink.failed = true;
}

struct piece *printer_piece(struct printer *printer, struct table *table,
			    const struct mapping *mapping, uint64_t address, unsigned variant)
{
	_Static_assert(sizeof(*mapping) >= 28, "the variants of two mappings must not meet");
	uint64_t key = (uintptr_t)mapping + variant;
	struct piece *piece = table_get(table, address, key);
	if (piece)
		return piece;

	piece = arena_alloc(&printer->arena, sizeof(*piece));
	if (piece && table_put(table, address, key, piece))
		return piece;
	printer->out.failed = true;
	return NULL;
}

struct piece printer_keep_scratch(struct printer *printer)
{
	struct text *scratch = &printer->scratch;
	struct piece piece = {
		arena_string(&printer->arena, scratch->size ? scratch->data : "", scratch->size),
		scratch->size};

	scratch->size = 0;
	printer->out.failed |= !piece.data;
	return piece.data ? piece : (struct piece){0};
}

void printer_write(struct printer *printer)
{
	struct text *out = &printer->out;

	if (!printer->error &&
	    (out->failed || printer->scratch.failed || printer->calls.out_of_memory))
		printer_fail(printer, error_no_memory());
	if (printer->uses_stdout && out->size && !printer->error) {
		if (fwrite(out->data, out->size, 1, stdout) != 1)
			printer_fail(printer, error_os("cannot write the output"));
		out->size = 0;
	}
	for (size_t done = 0; !printer->error && done < out->size;) {
		ssize_t written = write(printer->fd, out->data + done, out->size - done);
		if (written >= 0)
			done += written;
		else if (errno != EINTR)
			printer_fail(printer, error_os("cannot write the output"));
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
	if (!selection_takes_cpu(printer->options->selection, report->cpu))
		return;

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
	if (recording_record_type(recording, index) != PERF_RECORD_SAMPLE) {
		sideband_print_among_samples(printer, index);
		return;
	}

	struct record record;
	recording_record(recording, index, &record);
	perf_stacks_add_to_record(printer->sink.stacks, &record);
	/* An exec can lie between a sample and its frames, which are then the new program's. */
	moment_t moment = deferred_chains_join(recording, &record, index, &printer->call_chain);
	printer->out.failed |= printer->call_chain.failed;
	if (record.event)
		line_print_recorded(printer, &record, moment);
	printer_write_if_full(printer);
}

static void take_other_sample(struct sink *sink, const struct record *record, moment_t moment)
{
	struct printer *printer = (struct printer *)sink;

	line_print_recorded(printer, record, moment);
	printer_write_if_full(printer);
}

static void printer_free(struct printer *printer)
{
	for (size_t i = 0; i < SYNTHESIZED_EVENTS; i++)
		text_free(&printer->starts[i].text);
	dlfilter_close(printer->plugin);
	line_layouts_free(&printer->layouts);
	text_free(&printer->out);
	text_free(&printer->call_chain);
	text_free(&printer->scratch);
	table_free(&printer->places);
	code_cache_free(&printer->code);
	call_view_free(&printer->calls);
	vector_free(&printer->blocks);
	vector_free(&printer->call_names);
	arena_free(&printer->arena);
}

static struct hwt_error *print_all(struct printer *printer)
{
	struct session *session = printer->session;

	sideband_print_before_samples(printer);
	struct hwt_error *error = sequence_run(session, &printer->options->itrace, &printer->sink);
	if (!error)
		sideband_print_up_to(printer, session->recording->sideband.count);
	return error;
}

struct hwt_error *script_print(struct session *session, const struct script_options *options,
			       int fd)
{
	struct printer printer = {
		.sink = {.sample = take_sample,

			 .fault = take_fault,
			 .other_sample = take_other_sample,
			 .record = take_record},
		.session = session,
		.options = options,
		.fd = fd,
		.uses_stdout = options->plugin.path || options->is_for_terminal,
		.calls.history = session->history,
		.filters = !selection_takes_all(options->selection) ||
			   !place_filter_takes_all(&options->places),
	};
	struct hwt_error *error = line_layouts_init(&printer.layouts, session, options);

	if (printer.layouts.synthesized[SAMPLE_BRANCH].fields & FIELD_TIME)
		printer.sink.time_grain =
			options->nanoseconds || options->relative_times || options->delta_times
				? 1
				: 1000;
	printer.sink.tracks_stacks =
		options->graph_functions ||
		(options->fields.classes[PERF_TYPE_HARDWARE].shown & FIELD_CALLINDENT);
	if (!error && options->plugin.path) {
		error = dlfilter_open(&options->plugin, session, &printer.plugin);
		printer.sink.time_grain = 1;
	}
	if (!printer.plugin && can_print_branch_runs(&printer))
		printer.sink.branch_run = print_branch_run;
	if (!error)
		error = print_all(&printer);
	printer_write(&printer);
	if (error)
		error_free(printer.error);
	else
		error = printer.error;
	printer_free(&printer);
	return error;
}
