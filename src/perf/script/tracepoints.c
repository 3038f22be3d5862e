#include "perf/script/tracepoints.h"

#include <traceevent/event-parse.h>

#include "base/library.h"
#include "image/image.h"
#include "input/perf/file.h"

/* clang-format off */
#define LIBTRACEEVENT_FUNCTIONS(X) \
	X(tep_alloc) X(tep_find_event) X(tep_free) X(tep_parse_event) X(tep_print_event) \
	X(tep_register_print_string) X(tep_set_flag) X(tep_set_function_resolver) \
	X(tep_set_loglevel) X(tep_set_long_size) X(trace_seq_destroy) X(trace_seq_init) \
	X(trace_seq_reset)
/* clang-format on */

enum {
	/* A field of varying size has an offset and a length of 16 bits each. */
	MOST_REACH = 3 << 16,
};

struct tracepoint_printer {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is the name of a member. */
#define MEMBER(name) __typeof__(name) *name;
	LIBTRACEEVENT_FUNCTIONS(MEMBER)
#undef MEMBER
	struct tep_handle *formats;
	struct trace_seq text;
	struct history *history;
	/* That of the sample at hand. */
	space_t space;
	/* The library trusts what a sample says of its own layout, so it gets zeros behind it. */
	uint8_t sample[MOST_REACH];
};

static char *name_function(void *context, unsigned long long *address, char **module)
{
	struct tracepoint_printer *printer = context;
	const struct mapping *mapping = history_mapping(printer->history, printer->space, *address);
	struct symbol symbol = mapping ? mapping_symbol(mapping, *address) : (struct symbol){0};

	*module = NULL;
	*address -= symbol.offset;
	return (char *)symbol.name;
}

/* A line reads `0xADDRESS : "text"`. */
static bool add_kernel_strings(struct tracepoint_printer *printer, struct bytes lines)
{
	char *copy = strndup(lines.size ? (const char *)lines.data : "", lines.size);
	bool has_memory = copy;

	for (char *rest = copy; rest;) {
		const char *line = strsep(&rest, "\n"), *string = strstr(line, ": \"");
		if (string && strlen(string) >= strlen(": \"ab\""))
			printer->tep_register_print_string(printer->formats, string + strlen(": "),
							   strtoull(line, NULL, 16));
	}
	free(copy);
	return has_memory;
}

static struct hwt_error *load(struct tracepoint_printer *printer)
{
	void *handle = dlopen("libtraceevent.so.1", RTLD_LAZY);

#define AND_FOUND(name) &&library_function(handle, #name, (void *)&printer->name)
	if (handle LIBTRACEEVENT_FUNCTIONS(AND_FOUND))
		return NULL;
	return error_new(HWT_ERROR_UNSUPPORTED,
			 "the fields of tracepoints need libtraceevent, or else -F -trace: %s",
			 dlerror());
}

struct hwt_error *tracepoint_printer_open(const struct recording *recording,
					  struct history *history,
					  struct tracepoint_printer **result)
{
	struct tracepoint_printer *printer = *result = calloc(1, sizeof(*printer));
	if (!printer)
		return error_no_memory();
	struct hwt_error *error = load(printer);
	if (error)
		return error;

	printer->history = history;
	printer->tep_set_loglevel(TEP_LOG_NONE);
	printer->formats = printer->tep_alloc();
	if (!printer->formats)
		return error_no_memory();
	printer->trace_seq_init(&printer->text);
	printer->tep_set_flag(printer->formats, TEP_NSEC_OUTPUT);
	printer->tep_set_long_size(printer->formats, recording->perf_file->size_of_long);
	if (printer->tep_set_function_resolver(printer->formats, name_function, printer) < 0 ||
	    !add_kernel_strings(printer, recording->perf_file->kernel_strings))
		return error_no_memory();

	/* Where it cannot make out how to print one, it says so and lists the fields. */
	vector_for_each(event, &recording->events)
		if (event->format.size &&
		    !printer->tep_find_event(printer->formats, (int)event->attr.config))
			printer->tep_parse_event(printer->formats, (const char *)event->format.data,
						 event->format.size, event->system);
	return NULL;
}

static bool has_all_fields(const struct tep_format_field *field, size_t size)
{
	for (; field; field = field->next)
		if (field->offset < 0 || field->size < 0 ||
		    (size_t)field->offset + (size_t)field->size > size)
			return false;
	return true;
}

void tracepoint_printer_put(struct tracepoint_printer *printer, const struct record *sample,
			    space_t space, struct text *out)
{
	struct bytes raw = sample->sample.raw;
	int id = (int)sample->event->attr.config;
	const struct tep_event *event = printer->tep_find_event(printer->formats, id);

	if (!raw.size || !sample->event->format.size)
		return;
	/* The library goes by the id with which the sample itself begins. */
	if (!event || raw.size < sizeof(uint16_t) ||
	    load_le(raw.data, sizeof(uint16_t)) != (uint64_t)id ||
	    !has_all_fields(event->format.common_fields, raw.size) ||
	    !has_all_fields(event->format.fields, raw.size)) {
		text_puts(out, "[the sample does not fit its tracepoint's format]");
		return;
	}

	struct tep_record record = {
		.data = printer->sample, .size = (int)raw.size, .cpu = sample->cpu};
	memcpy(printer->sample, raw.data, raw.size);
	printer->space = space;
	printer->trace_seq_reset(&printer->text);
	printer->tep_print_event(printer->formats, &printer->text, &record, "%s", TEP_PRINT_INFO);
	memset(printer->sample, 0, raw.size);
	if (printer->text.state == TRACE_SEQ__GOOD)
		text_append(out, printer->text.buffer,
			    strnlen(printer->text.buffer, printer->text.len));
	else
		out->failed = true;
}

void tracepoint_printer_free(struct tracepoint_printer *printer)
{
	if (printer && printer->formats) {
		printer->trace_seq_destroy(&printer->text);
		printer->tep_free(printer->formats);
	}
	free(printer);
}
