#include <inttypes.h>

#include "perf/perf_stacks.h"
#include "perf/script/printer.h"
#include "perf/script/words.h"
#include "protocol/protocols.h"

/* Puts a line before the --dlfilter plugin. */

static struct bytes instruction_of(struct printer *printer, const struct sample *sample)
{
	const struct mapping *mapping =
		history_mapping(printer->session->history, sample->context->task.space, sample->ip);
	size_t size =
		sample->ip ? code_instruction(printer, mapping, sample->ip, sample->isa).size : 0;

	return size ? (struct bytes){mapping_code(mapping, sample->ip).data, size}
		    : (struct bytes){0};
}

static bool passes(struct printer *printer, enum dlfilter_stage stage,
		   const struct dlfilter_subject *subject)
{
	bool keep = false;
	struct hwt_error *error = dlfilter_judge(printer->plugin, stage, subject, &keep);

	if (error)
		printer_fail(printer, error);
	return keep;
}

/* `selected` is what the other options say of the line. */
static bool plugin_takes(struct printer *printer, const struct line *line, bool selected)
{
	const struct sample *sample = line->sample;
	const struct dlfilter_subject subject = {
		.sample = sample,
		.event = line->record ? line->record->event
				      : &printer->layouts.events.events[synthesized_index(sample)],
		.record = line->record,
		.id = line->record ? line->record->id
				   : synthesized_id(&printer->layouts.events,
						    printer->session->recording,
						    synthesized_index(sample)),
		.instruction = instruction_of(printer, sample),
		.address_has_symbol = line->layout->addr_has_symbol,
		.filtered = !selected,
	};

	/* What the plugin prints comes after the lines before. */
	printer_write(printer);
	return !printer->error && passes(printer, DLFILTER_EARLY, &subject) && selected &&
	       passes(printer, DLFILTER_LATE, &subject);
}

static void put_thread(struct text *text, const struct line_layout *layout,
		       const struct context *context)
{
	const struct task *task = &context->task;
	uint32_t fields = layout->fields;
	size_t start = text->size;

	if (fields & FIELD_COMM)
		text_printf(text, "%*s ", layout->has_call_chain && (fields & FIELD_IP) ? 0 : 16,
			    task->comm);
	line_end_name(text, fields, start);
	if ((fields & FIELD_PID) && (fields & FIELD_TID))
		text_printf(text, "%7d/%-7d ", task->pid, task->tid);
	else if (fields & (FIELD_PID | FIELD_TID))
		text_printf(text, "%7d ", fields & FIELD_PID ? task->pid : task->tid);
	if (fields & FIELD_CPU)
		text_printf(text, "[%03d] ", context->cpu);
}

static const char *misc_letters(uint32_t type, unsigned misc)
{
	/* The one bit means something else in each type of record. */
	if (!(misc & PERF_RECORD_MISC_MMAP_DATA))
		return "";
	if (type == PERF_RECORD_SWITCH || type == PERF_RECORD_SWITCH_CPU_WIDE)
		return misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? "Sp" : "S";
	if (type == PERF_RECORD_MMAP || type == PERF_RECORD_MMAP2)
		return "M";
	return type == PERF_RECORD_COMM ? "E" : "";
}

/* perf tests the processor's mode, which is a number, as if it were bits. */
static void put_misc(struct text *text, uint32_t type, unsigned misc)
{
	size_t start = text->size;

	for (unsigned mode = PERF_RECORD_MISC_KERNEL; mode <= PERF_RECORD_MISC_GUEST_USER; mode++)
		if ((misc & mode) == mode)
			text_append(text, &"?KUHGg"[mode], 1);
	text_puts(text, misc_letters(type, misc));
	text_pad(text, start, 6);
}

uint64_t line_shown_time(struct printer *printer, uint64_t time)
{
	const struct script_options *options = printer->options;
	if (!options->relative_times && !options->delta_times)
		return time;

	uint64_t origin = printer->time_origin ? printer->time_origin : time;
	printer->time_origin = options->delta_times ? time : origin;
	return time - origin;
}

static void put_time(struct text *text, uint64_t time, bool nanoseconds)
{
	uint64_t fraction = time % 1000000000;

	text_decimal(text, time / 1000000000, 5, ' ');
	text_puts(text, ".");
	text_decimal(text, nanoseconds ? fraction : fraction / 1000, nanoseconds ? 9 : 6, '0');
	text_puts(text, ": ");
}

/* Returns where the digits of the time end, if it has any. */
static size_t put_occasion(const struct printer *printer, struct text *text,
			   const struct line_layout *layout, uint64_t time, uint64_t period)
{
	size_t time_end = 0;

	if (layout->fields & FIELD_TIME) {
		put_time(text, time, printer->options->nanoseconds);
		time_end = text->size - strlen(": ");
	}
	if (layout->fields & FIELD_PERIOD) {
		text_decimal(text, period, 10, ' ');
		text_puts(text, " ");
	}
	if (layout->fields & FIELD_EVENT) {
		size_t length = strlen(layout->name);
		text_pad(text, text->size, printer->layouts.name_width - length);
		text_append(text, layout->name, length);
		text_puts(text, ": ");
	}
	return time_end;
}

void line_put_record_start(struct printer *printer, const struct line_layout *layout,
			   const struct context *context, const struct record *record)
{
	put_thread(&printer->out, layout, context);
	if (layout->fields & FIELD_MISC)
		put_misc(&printer->out, record->type, record->misc);
	if (layout->fields & FIELD_TIME)
		put_time(&printer->out, line_shown_time(printer, record->time),
			 printer->options->nanoseconds);
}

static void put_three_digits(char *out, unsigned value)
{
	out[0] = (char)('0' + value / 100);
	out[1] = (char)('0' + value / 10 % 10);
	out[2] = (char)('0' + value % 10);
}

/* With CYC each line has a time of its own, but only its last digits differ from those before. */
static bool move_time(const struct printer *printer, struct line_start *start, uint64_t time)
{
	const uint64_t tail_span = 1000000;

	if (time == start->time)
		return true;
	if (time / tail_span != start->time / tail_span || start->text.failed)
		return false;

	bool nanoseconds = printer->options->nanoseconds;
	char *end = start->text.data + start->time_end;
	put_three_digits(end - (nanoseconds ? 6 : 3), time % tail_span / 1000);
	if (nanoseconds)
		put_three_digits(end - 3, time % 1000);
	start->time = time;
	return true;
}

struct piece line_start(struct printer *printer, const struct sample *sample)
{
	size_t index = synthesized_index(sample);
	const struct line_layout *layout = &printer->layouts.synthesized[index];
	struct line_start *start = &printer->starts[index];
	struct text *text = &start->text;
	bool same_thread = context_equals(&start->context, sample->context);
	uint64_t time = layout->fields & FIELD_TIME ? line_shown_time(printer, sample->time) : 0;

	if (same_thread && start->period == sample->period && move_time(printer, start, time))
		return (struct piece){text->data, text->size};

	if (!same_thread) {
		text->size = 0;
		put_thread(text, layout, sample->context);
		/* perf leaves the mode out of the samples that it makes. */
		if (layout->fields & FIELD_MISC)
			put_misc(text, PERF_RECORD_SAMPLE, 0);
		start->thread_size = text->size;
		start->context = *sample->context;
	}
	text->size = start->thread_size;
	start->time_end = put_occasion(printer, text, layout, time, sample->period);
	start->time = time;
	start->period = sample->period;

	text_reserve(text, PIECE_SLACK);
	printer->out.failed |= text->failed;
	return (struct piece){text->data, text->size};
}

static const struct mapping *find_mapping(const struct printer *printer,
					  const struct sample *sample, uint64_t address)
{
	return history_mapping(printer->session->history, sample->context->task.space, address);
}

static void print_ip(struct printer *printer, const struct line *line)
{
	if (line->has_call_chain) {
		line_print_call_chain(printer, line);
		return;
	}
	text_puts(&printer->out, " ");
	line_print_place(printer, line->layout->fields, line->mapping, line->sample->ip);
}

/* The frames of a call chain have their own. */
static void print_source_line(struct printer *printer, const struct line *line)
{
	if ((line->layout->fields & FIELD_SRCLINE) && !line->has_call_chain)
		code_print_source_line(printer, "\n  ", line->mapping, line->sample->ip);
}

static void print_target(struct printer *printer, const struct line *line)
{
	const struct sample *sample = line->sample;
	uint32_t fields = line->layout->addr_has_symbol ? line->layout->fields : 0;
	const struct mapping *mapping = sample->target_mapping;

	if (!mapping && (fields & (FIELD_SYM | FIELD_DSO)))
		mapping = find_mapping(printer, sample, sample->target);
	line_print_place(printer, fields, mapping, sample->target);
}

static void print_ipc(struct printer *printer, const struct line *line)
{
	const struct sample *sample = line->sample;
	if (!(line->layout->fields & FIELD_IPC) || !sample->cycles || !sample->instructions)
		return;

	unsigned hundredths = sample->instructions * 100 / sample->cycles;
	text_printf(&printer->out, " \t IPC: %u.%02u (%" PRIu64 "/%" PRIu64 ") ", hundredths / 100,
		    hundredths % 100, sample->instructions, sample->cycles);
}

static void print_code(struct printer *printer, const struct line *line)
{
	const struct sample *sample = line->sample;
	uint32_t fields = line->layout->fields;

	if ((fields & INSTRUCTION_FIELDS) && sample->ended_in)
		code_print_instruction(printer, fields, sample->ended_in->mapping,
				       block_last_address(sample->ended_in), sample->ended_in->isa);
	else if (fields & INSTRUCTION_FIELDS)
		code_print_instruction(printer, fields, sample->ip ? line->mapping : NULL,
				       sample->ip, sample->isa);
	if (fields & BRANCH_CODE_FIELDS)
		branch_stack_print_code(printer, line);
}

static void print_branch_fields(struct printer *printer, const struct line *line)
{
	uint32_t fields = line->layout->fields;

	if (fields & FIELD_CALLINDENT) {
		line_put_calling_file(&printer->out, fields, line->mapping);
		call_view_put_indented(&printer->calls, &printer->out, line->sample);
	}

	if (fields & FIELD_IP)
		print_ip(printer, line);
	if (fields & FIELD_ADDR) {
		text_puts(&printer->out, " => ");
		print_target(printer, line);
	}
	print_ipc(printer, line);
	print_source_line(printer, line);
	print_code(printer, line);
}

static void print_other_fields(struct printer *printer, const struct line *line)
{
	uint32_t fields = line->layout->fields;

	if ((fields & FIELD_SYNTH) && line->record)
		put_recorded_payload(&printer->out, line->record, printer->session->recording);
	else if (fields & FIELD_SYNTH)
		put_payload(&printer->out, line->sample, printer->session->recording);
	if (fields & FIELD_ADDR)
		print_target(printer, line);
	if (fields & FIELD_IP)
		print_ip(printer, line);
	print_source_line(printer, line);
	if (fields & BRANCH_LIST_FIELDS)
		branch_stack_print(printer, line);
	print_code(printer, line);
	print_ipc(printer, line);
}

static void print_rest(struct printer *printer, const struct line *line)
{
	const struct sample *sample = line->sample;
	uint32_t fields = line->layout->fields;

	if (fields & FIELD_FLAGS)
		put_flags(&printer->out, sample->flags);
	if (line->layout->is_branch)
		print_branch_fields(printer, line);
	else
		print_other_fields(printer, line);
	text_puts(&printer->out, "\n");
	if (fields & FIELD_SRCCODE)
		code_print_source(printer, sample->context->task.tid, line->mapping, sample->ip);
}

static bool is_selected(struct printer *printer, const struct line *line)
{
	const struct script_options *options = printer->options;

	return (!printer->filters ||
		(selection_takes(options->selection, line->sample->context) &&
		 place_filter_takes(&options->places, line->mapping, line->sample->ip))) &&
	       (!options->graph_functions ||
		call_view_is_in_graph(&printer->calls, options->graph_functions, line->sample));
}

static bool is_wanted(struct printer *printer, const struct line *line)
{
	bool selected = is_selected(printer, line);

	if (printer->plugin)
		selected = plugin_takes(printer, line, selected);
	return selected && line->layout->fields;
}

static struct line line_of(const struct line_layout *layout, const struct sample *sample)
{
	return (struct line){
		.layout = layout,
		.sample = sample,
		.mapping = sample->mapping,
		.has_call_chain = layout->has_call_chain && sample->call_chain,
		.call_chain = {(const uint8_t *)sample->call_chain,
			       sample->call_chain_size * sizeof(uint64_t)},
		.branch_stack = {(const uint8_t *)sample->branch_stack,
				 sample->branch_stack_size * sizeof(struct branch_entry)},
	};
}

void line_print_sample(struct printer *printer, const struct sample *sample)
{
	struct line line =
		line_of(&printer->layouts.synthesized[synthesized_index(sample)], sample);
	if (!line.mapping && (printer->filters || (line.layout->fields & MAPPING_FIELDS)))
		line.mapping = find_mapping(printer, sample, sample->ip);
	if (!is_wanted(printer, &line))
		return;

	struct piece start = line_start(printer, sample);
	if (start.data)
		text_append(&printer->out, start.data, start.size);
	print_rest(printer, &line);
}

/* A recorded sample does not say. The kernel's code is that of the recording machine. */
static enum isa guess_isa(const struct recording *recording, const struct mapping *mapping)
{
	enum isa native = protocol_of(recording->kind)->native_isa;
	return mapping ? image_isa(mapping->image, native) : native;
}

static void print_recorded(struct printer *printer, const struct line_layout *layout,
			   const struct record *record, struct sample *sample)
{
	struct line line = line_of(layout, sample);

	line.record = record;
	if (!sample->call_chain)
		line.call_chain = record->sample.call_chain;
	if (!sample->branch_stack)
		line.branch_stack = record->sample.branch_stack;
	line.has_call_chain = layout->has_call_chain;
	line.branches_are_calls =
		record->event->attr.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK;
	if (printer->plugin || (layout->fields & (INSTRUCTION_FIELDS | BRANCH_CODE_FIELDS)))
		sample->isa = guess_isa(printer->session->recording, line.mapping);
	if (!is_wanted(printer, &line))
		return;

	put_thread(&printer->out, layout, sample->context);
	if (layout->fields & FIELD_MISC)
		put_misc(&printer->out, record->type, record->misc);
	put_occasion(printer, &printer->out, layout,
		     layout->fields & FIELD_TIME ? line_shown_time(printer, record->time) : 0,
		     record->sample.period);
	print_rest(printer, &line);
}

void line_print_recorded(struct printer *printer, const struct record *record, moment_t moment)
{
	const struct session *session = printer->session;
	const struct line_layout *layout =
		&printer->layouts.recorded[record->event - session->recording->events.items];
	unsigned cpu_mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	if (cpu_mode == PERF_RECORD_MISC_GUEST_KERNEL || cpu_mode == PERF_RECORD_MISC_GUEST_USER)
		return;

	struct context context = {history_task(session->history, record->pid, record->tid, moment),
				  record->cpu};
	context.task.pid = record->pid;
	struct sample sample = {
		.context = &context,
		.ip = record->sample.ip,
		.target = record->sample.address,
		.depth = perf_stacks_depth(printer->sink.stacks, &context),
		.mapping = line_sided_mapping(printer, context.task.space, record->sample.ip,
					      cpu_mode),
	};
	print_recorded(printer, layout, record, &sample);
}
