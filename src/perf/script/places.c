/* Addresses with their symbols and files, alone and in call chains. */
#include "input/perf/format.h"
#include "perf/script/printer.h"

void line_end_name(struct text *text, uint32_t fields, size_t start)
{
	for (size_t i = start; (fields & FIELD_PLAIN_NAMES) && i < text->size; i++)
		if (text->data[i] == '\n' || text->data[i] == '\t')
			text->data[i] = '?';
}

void line_put_symbol(struct text *text, uint32_t fields, const struct mapping *mapping,
		     uint64_t address)
{
	struct symbol symbol = mapping ? mapping_symbol(mapping, address) : (struct symbol){0};
	size_t start = text->size;

	text_puts(text, symbol.name ? symbol.name : "[unknown]");
	line_end_name(text, fields, start);
	if (symbol.name && (fields & FIELD_SYMOFF)) {
		text_puts(text, "+0x");
		text_hex(text, symbol.offset, 0);
	}
}

static void put_file_name(struct text *text, uint32_t fields, const struct mapping *mapping)
{
	const size_t padded_width = 50;
	const char *name = mapping ? image_name(mapping->image) : "[unknown]";
	size_t start = text->size;

	if (fields & FIELD_PADDED_DSO) {
		text_append(text, name, strnlen(name, padded_width - 1));
		text_pad(text, start, padded_width);
	} else {
		text_puts(text, name);
	}
	line_end_name(text, fields, start);
}

void line_put_calling_file(struct text *text, uint32_t fields, const struct mapping *mapping)
{
	if ((fields & (FIELD_DSO | FIELD_IP | FIELD_ADDR)) == FIELD_DSO) {
		text_puts(text, "(");
		put_file_name(text, fields, mapping);
		text_puts(text, ")\t");
	}
}

void line_put_file(struct text *text, uint32_t fields, const struct mapping *mapping,
		   uint64_t address)
{
	text_puts(text, " (");
	put_file_name(text, fields, mapping);
	if (mapping && (fields & FIELD_DSOFF) && !image_is_symbol_list(mapping->image)) {
		text_puts(text, "+0x");
		text_hex(text, mapping_offset(mapping, address), 0);
	}
	text_puts(text, ")");
}

void line_put_place(struct text *text, uint32_t fields, const struct mapping *mapping,
		    uint64_t address)
{
	text_hex(text, address, 16);
	if (fields & FIELD_SYM) {
		text_puts(text, " ");
		line_put_symbol(text, fields, mapping, address);
	}
	if (fields & FIELD_DSO)
		line_put_file(text, fields, mapping, address);
}

void line_print_place(struct printer *printer, uint32_t fields, const struct mapping *mapping,
		      uint64_t address)
{
	unsigned variant = (fields & FIELD_SYMOFF ? 1 : 0) + (fields & FIELD_DSO ? 2 : 0) +
			   (fields & FIELD_DSOFF ? 4 : 0);
	struct piece *piece = fields & FIELD_SYM ? printer_piece(printer, &printer->places, mapping,
								 address, variant)
						 : NULL;

	if (piece && !piece->data) {
		line_put_place(&printer->scratch, fields, mapping, address);
		*piece = printer_keep_scratch(printer);
	}
	if (piece && piece->data)
		text_append(&printer->out, piece->data, piece->size);
	else
		line_put_place(&printer->out, fields, mapping, address);
}

const struct mapping *line_sided_mapping(const struct printer *printer, space_t space,
					 uint64_t address, unsigned cpu_mode)
{
	const struct history *history = printer->session->history;
	bool in_kernel = address >= history_kernel_start(history);
	bool fits = cpu_mode == (in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER);

	return fits ? history_mapping(history, space, address) : NULL;
}

static void print_frame(struct printer *printer, const struct line *line, uint64_t address,
			unsigned cpu_mode)
{
	const struct mapping *mapping =
		line_sided_mapping(printer, line->sample->context->task.space, address, cpu_mode);

	text_puts(&printer->out, "\t");
	line_print_place(printer, line->layout->fields, mapping, address);
	if (line->layout->fields & FIELD_SRCLINE)
		code_print_source_line(printer, "\n  ", mapping, address);
	text_puts(&printer->out, "\n");
}

/* As in perf 7.3, it stands for the user's frames if the kernel deferred them and none came. */
static void print_cookie(struct text *text, uint32_t fields, uint64_t cookie)
{
	text_puts(text, "\t");
	text_hex(text, cookie, 16);
	if (fields & FIELD_SYM)
		text_puts(text, " (cookie)");
	if (fields & FIELD_DSO)
		line_put_file(text, fields, NULL, cookie);
	text_puts(text, "\n");
}

/* With --call-graph=lbr, the user's frames are the calls in the branch stack. */
static void print_call_stack_branches(struct printer *printer, const struct line *line)
{
	struct reader reader = reader_of(line->branch_stack);

	for (bool first = true; reader.left; first = false) {
		uint64_t from = read_u64(&reader), to = read_u64(&reader);
		read_u64(&reader);
		if (first)
			print_frame(printer, line, to, PERF_RECORD_MISC_USER);
		print_frame(printer, line, from, PERF_RECORD_MISC_USER);
	}
}

static unsigned cpu_mode_of_marker(uint64_t marker)
{
	if (marker == PERF_CONTEXT_KERNEL)
		return PERF_RECORD_MISC_KERNEL;
	return marker == PERF_CONTEXT_USER ? PERF_RECORD_MISC_USER : PERF_RECORD_MISC_HYPERVISOR;
}

/* As in perf, the size that --itrace gives its chains overrides a lower --max-stack. */
static uint32_t most_frames(const struct script_options *options)
{
	const struct itrace *itrace = &options->itrace;
	return MAX(options->max_stack, itrace->call_chains ? itrace->call_chain_size : 0);
}

void line_print_call_chain(struct printer *printer, const struct line *line)
{
	unsigned cpu_mode = PERF_RECORD_MISC_USER;
	uint32_t frames_left = most_frames(printer->options);

	text_puts(&printer->out, "\n");
	for (struct reader chain = reader_of(line->call_chain); chain.left && frames_left;) {
		uint64_t entry = read_u64(&chain);
		if (entry == PERF_CONTEXT_USER && line->branches_are_calls &&
		    line->branch_stack.size) {
			print_call_stack_branches(printer, line);
			return;
		}
		if (entry == CONTEXT_USER_DEFERRED && chain.left == sizeof(entry)) {
			print_cookie(&printer->out, line->layout->fields, read_u64(&chain));
		} else if (entry >= PERF_CONTEXT_MAX) {
			cpu_mode = cpu_mode_of_marker(entry);
		} else {
			print_frame(printer, line, entry, cpu_mode);
			frames_left--;
		}
	}
}
