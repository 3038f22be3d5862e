#include "output/script/printer.h"
#include "output/script/words.h"

enum {
	PLACE_FIELDS = FIELD_SYM | FIELD_SYMOFF | FIELD_DSO,
	/* perf's default for the frames that it shows. */
	MAX_FRAMES = 127,
};

static void put_thread(struct text *text, const struct line_layout *layout,
		       const struct context *context)
{
	const struct task *task = &context->task;
	uint32_t fields = layout->fields;

	if (fields & FIELD_COMM)
		text_printf(text, "%*s ", layout->has_call_chain && (fields & FIELD_IP) ? 0 : 16,
			    task->comm);
	if ((fields & FIELD_PID) && (fields & FIELD_TID))
		text_printf(text, "%7d/%-7d ", task->pid, task->tid);
	else if (fields & (FIELD_PID | FIELD_TID))
		text_printf(text, "%7d ", fields & FIELD_PID ? task->pid : task->tid);
	if (fields & FIELD_CPU)
		text_printf(text, "[%03d] ", context->cpu);
}

static void put_time(struct text *text, uint64_t time, bool nanoseconds)
{
	uint64_t fraction = time % 1000000000;

	text_decimal(text, time / 1000000000, 5, ' ');
	text_puts(text, ".");
	text_decimal(text, nanoseconds ? fraction : fraction / 1000, nanoseconds ? 9 : 6, '0');
	text_puts(text, ": ");
}

static void put_occasion(const struct printer *printer, struct text *text,
			 const struct line_layout *layout, uint64_t time, uint64_t period)
{
	if (layout->fields & FIELD_TIME)
		put_time(text, time, printer->options->nanoseconds);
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
}

struct piece line_start(struct printer *printer, const struct sample *sample)
{
	size_t index = synthesized_index(sample);
	const struct line_layout *layout = &printer->layouts.synthesized[index];
	struct line_start *start = &printer->starts[index];
	struct text *text = &start->text;
	bool same_thread = context_equals(&start->context, sample->context);

	if (same_thread && start->time == sample->time && start->period == sample->period)
		return (struct piece){text->data, text->size};

	if (!same_thread) {
		text->size = 0;
		put_thread(text, layout, sample->context);
		start->thread_size = text->size;
		start->context = *sample->context;
	}
	text->size = start->thread_size;
	put_occasion(printer, text, layout, sample->time, sample->period);
	start->time = sample->time;
	start->period = sample->period;

	text_reserve(text, PIECE_SLACK);
	printer->out.failed |= text->failed;
	return (struct piece){text->data, text->size};
}

void line_put_place(struct text *text, uint32_t fields, const struct mapping *mapping,
		    uint64_t address)
{
	text_hex(text, address, 16);
	if (fields & FIELD_SYM) {
		struct symbol symbol =
			mapping ? mapping_symbol(mapping, address) : (struct symbol){0};
		text_puts(text, " ");
		text_puts(text, symbol.name ? symbol.name : "[unknown]");
		if (symbol.name && (fields & FIELD_SYMOFF)) {
			text_puts(text, "+0x");
			text_hex(text, symbol.offset, 0);
		}
	}
	if (fields & FIELD_DSO) {
		text_puts(text, " (");
		text_puts(text, mapping ? image_name(mapping->image) : "[unknown]");
		text_puts(text, ")");
	}
}

struct piece printer_keep_scratch(struct printer *printer)
{
	struct text *scratch = &printer->scratch;
	struct piece piece = {arena_string(&printer->arena, scratch->data, scratch->size),
			      scratch->size};

	scratch->size = 0;
	printer->out.failed |= !piece.data;
	return piece.data ? piece : (struct piece){0};
}

static const struct mapping *find_mapping(const struct printer *printer, space_t space,
					  uint64_t address)
{
	return history_mapping(printer->session->history, space, address);
}

/* NULL when memory runs out. */
static const struct piece *remember_place(struct printer *printer, uint32_t fields,
					  const struct mapping *mapping, uint64_t address)
{
	uint64_t key = (uintptr_t)mapping + (fields & PLACE_FIELDS) / FIELD_SYM;
	struct piece *piece = table_get(&printer->places, address, key);
	if (piece)
		return piece;

	piece = arena_alloc(&printer->arena, sizeof(*piece));
	if (!piece || !table_put(&printer->places, address, key, piece))
		return NULL;
	line_put_place(&printer->scratch, fields, mapping, address);
	*piece = printer_keep_scratch(printer);
	return piece;
}

static void print_place(struct printer *printer, uint32_t fields, const struct mapping *mapping,
			uint64_t address)
{
	const struct piece *piece =
		fields & FIELD_SYM ? remember_place(printer, fields, mapping, address) : NULL;

	if (piece && piece->data)
		text_append(&printer->out, piece->data, piece->size);
	else
		line_put_place(&printer->out, fields, mapping, address);
}

static void print_address(struct printer *printer, uint32_t fields, space_t space, uint64_t address)
{
	const struct mapping *mapping =
		fields & PLACE_FIELDS ? find_mapping(printer, space, address) : NULL;
	print_place(printer, fields, mapping, address);
}

/* An address is looked up only on the side of the kernel boundary that the sample says it is on. */
static void print_sided(struct printer *printer, uint32_t fields, space_t space, uint64_t address,
			unsigned cpu_mode)
{
	bool in_kernel = address >= history_kernel_start(printer->session->history);
	bool fits = cpu_mode == (in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER);

	print_address(printer, fields, fits ? space : SPACE_EMPTY, address);
}

static void print_frame(struct printer *printer, uint32_t fields, space_t space, uint64_t address,
			unsigned cpu_mode)
{
	text_puts(&printer->out, "\t");
	print_sided(printer, fields, space, address, cpu_mode);
	text_puts(&printer->out, "\n");
}

/* With --call-graph=lbr, the user's frames are the calls in the branch stack. */
static void print_call_stack_branches(struct printer *printer, uint32_t fields, space_t space,
				      struct bytes branches)
{
	struct reader reader = reader_of(branches);

	for (bool first = true; reader.left; first = false) {
		uint64_t from = read_u64(&reader), to = read_u64(&reader);
		read_u64(&reader);
		if (first)
			print_frame(printer, fields, space, to, PERF_RECORD_MISC_USER);
		print_frame(printer, fields, space, from, PERF_RECORD_MISC_USER);
	}
}

static unsigned cpu_mode_of_marker(uint64_t marker)
{
	if (marker == PERF_CONTEXT_KERNEL)
		return PERF_RECORD_MISC_KERNEL;
	return marker == PERF_CONTEXT_USER ? PERF_RECORD_MISC_USER : PERF_RECORD_MISC_HYPERVISOR;
}

static void print_call_chain(struct printer *printer, uint32_t fields, space_t space,
			     const struct record *record)
{
	struct bytes calls = {0};
	if (record->event->attr.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK)
		calls = record->sample.branch_stack;

	unsigned cpu_mode = PERF_RECORD_MISC_USER, frames = 0;
	text_puts(&printer->out, "\n");
	for (struct reader chain = reader_of(record->sample.call_chain);
	     chain.left && frames < MAX_FRAMES;) {
		uint64_t entry = read_u64(&chain);
		if (entry == PERF_CONTEXT_USER && calls.size) {
			print_call_stack_branches(printer, fields, space, calls);
			return;
		}
		if (entry >= PERF_CONTEXT_MAX) {
			cpu_mode = cpu_mode_of_marker(entry);
		} else {
			print_frame(printer, fields, space, entry, cpu_mode);
			frames++;
		}
	}
}

static void print_ip(struct printer *printer, const struct line_layout *layout,
		     const struct sample *sample, const struct record *record)
{
	space_t space = sample->context->task.space;

	if (record && layout->has_call_chain) {
		print_call_chain(printer, layout->fields, space, record);
		return;
	}
	text_puts(&printer->out, " ");
	if (record)
		print_sided(printer, layout->fields, space, sample->ip,
			    record->misc & PERF_RECORD_MISC_CPUMODE_MASK);
	else if (sample->mapping)
		print_place(printer, layout->fields, sample->mapping, sample->ip);
	else
		print_address(printer, layout->fields, space, sample->ip);
}

static void print_target(struct printer *printer, const struct line_layout *layout,
			 const struct sample *sample)
{
	if (layout->is_branch)
		text_puts(&printer->out, " => ");
	if (sample->target_mapping && layout->addr_has_symbol)
		print_place(printer, layout->fields, sample->target_mapping, sample->target);
	else
		print_address(printer, layout->addr_has_symbol ? layout->fields : 0,
			      sample->context->task.space, sample->target);
}

/* `record` is NULL for a sample that was made from the trace. */
static void print_rest(struct printer *printer, const struct line_layout *layout,
		       const struct sample *sample, const struct record *record)
{
	uint32_t fields = layout->fields;

	if (fields & FIELD_FLAGS)
		put_flags(&printer->out, sample->flags);
	if (fields & FIELD_SYNTH)
		put_payload(&printer->out, sample, printer->session->recording);
	if ((fields & FIELD_ADDR) && !layout->is_branch)
		print_target(printer, layout, sample);
	if (fields & FIELD_IP)
		print_ip(printer, layout, sample, record);
	if ((fields & FIELD_ADDR) && layout->is_branch)
		print_target(printer, layout, sample);
	text_puts(&printer->out, "\n");
}

void line_print_sample(struct printer *printer, const struct sample *sample)
{
	const struct line_layout *layout = &printer->layouts.synthesized[synthesized_index(sample)];
	if (!layout->fields)
		return;

	struct piece start = line_start(printer, sample);
	if (start.data)
		text_append(&printer->out, start.data, start.size);
	print_rest(printer, layout, sample, NULL);
}

void line_print_recorded(struct printer *printer, const struct record *record, moment_t moment)
{
	const struct session *session = printer->session;
	const struct line_layout *layout =
		&printer->layouts.recorded[record->event - session->recording->events.items];
	unsigned cpu_mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	if (!layout->fields || cpu_mode == PERF_RECORD_MISC_GUEST_KERNEL ||
	    cpu_mode == PERF_RECORD_MISC_GUEST_USER)
		return;

	struct context context = {history_task(session->history, record->pid, record->tid, moment),
				  record->cpu};
	context.task.pid = record->pid;
	struct sample sample = {
		.context = &context, .ip = record->sample.ip, .target = record->sample.address};

	put_thread(&printer->out, layout, &context);
	put_occasion(printer, &printer->out, layout, record->time, record->sample.period);
	print_rest(printer, layout, &sample, record);
}
