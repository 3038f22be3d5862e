#include "perf/script/script.h"

#include <inttypes.h>

#include "input/perf/deferred_chains.h"
#include "output/describe/record_text.h"
#include "perf/perf_stacks.h"
#include "perf/sampler.h"
#include "perf/script/printer.h"
#include "perf/sequence.h"

/* Works out the layouts, by looking at the events in the order in which perf does. */
struct planner {
	const struct script_options *options;
	struct fields fields;
	bool fitted[CLASS_COUNT];
	int name_width;
	/* The trace's samples show their time only if -F asks for it. */
	bool hides_time;
	/* Some event so far has call chains. */
	bool has_call_chains;
};

/* --itrace can add to the samples of recorded events. */
static struct event as_shown(const struct itrace *itrace, struct event event)
{
	if (itrace->add_call_chains)
		event.attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
	if (itrace->add_last_branches)
		event.attr.sample_type |= PERF_SAMPLE_BRANCH_STACK;
	return event;
}

static bool shows_call_chain(const struct planner *planner, const struct event *event)
{
	return !planner->options->hide_call_chains &&
	       (event->attr.sample_type & PERF_SAMPLE_CALLCHAIN);
}

/* In perf the first event of a class decides which fields the whole class can show. */
static struct hwt_error *consider(struct planner *planner, const struct event *event,
				  bool is_synthesized)
{
	unsigned class = fields_class_of(&event->attr);
	struct field_choice *choice = &planner->fields.classes[class];
	bool first = !planner->fitted[class];

	planner->fitted[class] = true;
	planner->name_width = MAX(planner->name_width, (int)strlen(event->name));
	planner->has_call_chains |= shows_call_chain(planner, event);
	if (class == PERF_TYPE_TRACEPOINT && !choice->chosen && shows_call_chain(planner, event))
		choice->shown |= FIELD_IP | FIELD_SYM | FIELD_SYMOFF | FIELD_DSO;
	if (!first || (class == PERF_TYPE_SOFTWARE && event->attr.config == PERF_COUNT_SW_DUMMY))
		return NULL;
	if (is_synthesized && planner->hides_time && !(choice->demanded & FIELD_TIME))
		choice->shown &= ~FIELD_TIME;

	struct hwt_error *error = fields_fit(choice, event->attr.sample_type, event->name);
	/*
	 * Once there are call chains, perf gives the trace's classes ip and sym, whatever -F says.
	 */
	if (is_synthesized && planner->has_call_chains)
		choice->shown |= (FIELD_IP | FIELD_SYM) & ~choice->refused;
	return error;
}

static bool is_page_fault(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE && (attr->config == PERF_COUNT_SW_PAGE_FAULTS ||
						    attr->config == PERF_COUNT_SW_PAGE_FAULTS_MIN ||
						    attr->config == PERF_COUNT_SW_PAGE_FAULTS_MAJ);
}

static struct line_layout lay_out(const struct planner *planner, const struct event *event)
{
	const struct perf_event_attr *attr = &event->attr;
	const struct field_choice *choice = &planner->fields.classes[fields_class_of(attr)];
	bool is_branch = attr->type == PERF_TYPE_HARDWARE &&
			 attr->config == PERF_COUNT_HW_BRANCH_INSTRUCTIONS &&
			 attr->sample_period == 1;
	uint32_t fields = choice->shown;

	if (fields && planner->fields.flags)
		fields |= FIELD_FLAGS;
	if ((fields & FIELD_DSO) && planner->options->pads_files)
		fields |= FIELD_PADDED_DSO;
	if (fields && planner->options->is_for_terminal)
		fields |= FIELD_PLAIN_NAMES;
	if (is_branch && !choice->chosen && (attr->sample_type & PERF_SAMPLE_ADDR))
		fields |= FIELD_ADDR;
	return (struct line_layout){
		.fields = fields,
		.name = event->name,
		.is_branch = is_branch,
		.addr_has_symbol = is_branch || is_page_fault(attr),
		.has_call_chain = shows_call_chain(planner, event),
	};
}

/* A bare trace has no threads, so by default its lines name none. */
static void drop_threads(struct fields *fields)
{
	for (size_t i = 0; i < CLASS_COUNT; i++) {
		struct field_choice *choice = &fields->classes[i];
		choice->shown &= choice->demanded | ~(uint32_t)(FIELD_COMM | FIELD_TID);
	}
}

static struct hwt_error *line_layouts_init(struct line_layouts *layouts,
					   const struct session *session,
					   const struct script_options *options)
{
	const struct recording *recording = session->recording;
	struct planner planner = {options, options->fields,
				  .hides_time = session->decoder->time_is_optional};

	*layouts = (struct line_layouts){
		.recorded = calloc(recording->events.count + 1, sizeof(struct line_layout))};
	if (!layouts->recorded)
		return error_no_memory();
	synthesized_events_init(&layouts->events, session, &options->itrace);

	struct hwt_error *error = NULL;
	if (!recording->events.count)
		drop_threads(&planner.fields);
	for (size_t i = 0; !error && i < recording->events.count; i++) {
		struct event event = as_shown(&options->itrace, recording->events.items[i]);
		error = consider(&planner, &event, false);
	}
	for (size_t i = 0; !error && i < SYNTHESIZED_EVENTS; i++)
		if (layouts->events.events[i].name)
			error = consider(&planner, &layouts->events.events[i], true);
	if (error)
		return error;

	layouts->name_width = planner.name_width;
	for (size_t i = 0; i < recording->events.count; i++) {
		struct event event = as_shown(&options->itrace, recording->events.items[i]);
		layouts->recorded[i] = lay_out(&planner, &event);
	}
	for (size_t i = 0; i < SYNTHESIZED_EVENTS; i++)
		if (layouts->events.events[i].name)
			layouts->synthesized[i] = lay_out(&planner, &layouts->events.events[i]);
	return NULL;
}

struct thread_id {
	int32_t pid, tid;
};

/* The thread that the record is about, which need not be the one that caused it. */
static struct thread_id subject_of(const struct record *record)
{
	switch (record->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		return (struct thread_id){record->mmap.pid, record->mmap.tid};
	case PERF_RECORD_COMM:
		return (struct thread_id){record->comm.pid, record->comm.tid};
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		return (struct thread_id){record->task.pid, record->task.tid};
	case PERF_RECORD_NAMESPACES:
		return (struct thread_id){record->namespaces.pid, record->namespaces.tid};
	default:
		return (struct thread_id){record->pid, record->tid};
	}
}

/* As in perf, the name is the subject's, and the ids are those of the cause. */
static struct context context_of(const struct printer *printer, const struct record *record,
				 const struct event *event, moment_t moment)
{
	struct thread_id subject = subject_of(record);
	struct context context = {
		history_task(printer->session->history, subject.pid, subject.tid, moment + 1),
		event->attr.sample_id_all ? record->cpu : 0};

	context.task.pid = event->attr.sample_id_all ? record->pid : subject.pid;
	context.task.tid = event->attr.sample_id_all ? record->tid : subject.tid;
	return context;
}

static void put_record_text(struct printer *printer, const struct record *record, space_t space)
{
	struct text *text = &printer->out;
	char *data = NULL;
	size_t size = 0;
	FILE *stream = open_memstream(&data, &size);

	if (stream && record->type == PERF_RECORD_TEXT_POKE) {
		uint64_t address = record->text_poke.address;
		const struct mapping *mapping =
			history_mapping(printer->session->history, space, address);
		record_text_print_poke(
			record, mapping ? mapping_symbol(mapping, address) : (struct symbol){0},
			stream);
	} else if (stream) {
		record_text_print(record, printer->options->is_for_terminal, stream);
	}
	if (stream && !fclose(stream))
		text_append(text, data, size);
	else
		text->failed = true;
	free(data);
}

static void print_record(struct printer *printer, moment_t moment)
{
	const struct recording *recording = printer->session->recording;
	uint32_t type = recording_record_type(recording, moment);
	if (type >= 32 || !(printer->options->shown_records & 1U << type) ||
	    !recording->events.count)
		return;

	struct record record;
	recording_record(recording, moment, &record);
	const struct event *event = record.event ? record.event : recording->events.items;
	struct context context = context_of(printer, &record, event, moment);
	if (!selection_takes_cpu(printer->options->selection, context.cpu))
		return;

	line_put_record_start(printer, &printer->layouts.recorded[event - recording->events.items],
			      &context, &record);
	put_record_text(printer, &record, context.task.space);
	printer_write_if_full(printer);
}

static void sideband_print_up_to(struct printer *printer, moment_t end)
{
	for (; printer->next_record < end && !printer->error; printer->next_record++)
		if (printer->options->shown_records)
			print_record(printer, printer->next_record);
}

static void sideband_print_before_samples(struct printer *printer)
{
	const struct session *session = printer->session;
	bool stops_at_exit = session->decoder->time_is_optional && !session->recording->per_cpu;
	moment_t end = 0;

	while (sample_rules_of(session)->decodes_last && end < session->recording->sideband.count &&
	       !(stops_at_exit &&
		 recording_record_type(session->recording, end) == PERF_RECORD_EXIT))
		end++;
	sideband_print_up_to(printer, end);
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
		if (!sample_rules_of(printer->session)->decodes_last)
			sideband_print_up_to(printer, index + 1);
		return;
	}

	struct record record;
	recording_record(recording, index, &record);
	perf_stacks_add_to_record(printer->sink.stacks, &record);
	/* An exec can lie between a sample and its frames, which are then the new program's. */
	moment_t moment = deferred_chains_join(recording, &record, index, &printer->call_chain);
	printer->out.failed |= printer->call_chain.failed;
	if (record.event)
		line_print_recorded(sink, &record, moment);
}

static void printer_free(struct printer *printer)
{
	for (size_t i = 0; i < SYNTHESIZED_EVENTS; i++)
		text_free(&printer->starts[i].text);
	dlfilter_close(printer->plugin);
	free(printer->layouts.recorded);
	text_free(&printer->out);
	text_free(&printer->call_chain);
	text_free(&printer->scratch);
	table_free(&printer->places);
	table_free(&printer->instructions);
	table_free(&printer->source_lines);
	table_free(&printer->callees);
	table_free(&printer->last_shown);
	table_free(&printer->graph_states);
	source_files_free(&printer->files);
	lines_free(&printer->lines);
	disassembler_free(&printer->disassembler);
	vector_free(&printer->blocks);
	vector_free(&printer->call_names);
	arena_free(&printer->arena);
}

struct hwt_error *script_print(struct session *session, const struct script_options *options,
			       int fd)
{
	struct printer printer = {
		.sink = {.sample = line_print_sample,
			 .fault = take_fault,
			 .other_sample = line_print_recorded,
			 .record = take_record},
		.session = session,
		.options = options,
		.fd = fd,
		.uses_stdout = options->plugin.path || options->is_for_terminal,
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
	if (!printer.plugin && can_print_branch_runs(&printer)) {
		printer.sink.branch_run = print_branch_run;
		printer.sink.takes_step_times = !options->relative_times;
	}
	if (!error) {
		sideband_print_before_samples(&printer);
		error = sequence_run(session, &options->itrace, &printer.sink);
	}
	if (!error)
		sideband_print_up_to(&printer, session->recording->sideband.count);
	printer_write(&printer);
	if (error)
		error_free(printer.error);
	else
		error = printer.error;
	printer_free(&printer);
	return error;
}
