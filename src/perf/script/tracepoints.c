#include "perf/script/tracepoints.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <traceevent/event-parse.h>
#include <unistd.h>

#include "base/library.h"
#include "image/image.h"
#include "input/perf/file.h"

/* clang-format off */
#define LIBTRACEEVENT_FUNCTIONS(X) \
	X(tep_alloc) X(tep_find_event) X(tep_parse_event) X(tep_print_event) \
	X(tep_register_print_string) X(tep_set_flag) X(tep_set_function_resolver) \
	X(tep_set_loglevel) X(tep_set_long_size) X(trace_seq_init) \
	X(trace_seq_reset) X(trace_seq_terminate)
/* clang-format on */

enum {
	/* A field of varying size has an offset and a length of 16 bits each. */
	MOST_REACH = 3 << 16,
	/* The CPU time that so many records may take, with the loading of the kernel's symbols. */
	PATIENCE_SECONDS = 10,
	RECORDS_A_PATIENCE = 1024,
};

/* What precedes each text in the pipe. A record has the same address in both processes. */
struct text_header {
	const uint8_t *record;
	size_t size;
};

struct tracepoint_printer {
	const struct recording *recording;
	pid_t child;
	FILE *texts;
};

/* The state of the child. */
struct formatter {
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
	struct formatter *formatter = context;
	const struct mapping *mapping =
		history_mapping(formatter->history, formatter->space, *address);
	struct symbol symbol = mapping ? mapping_symbol(mapping, *address) : (struct symbol){0};

	*module = NULL;
	*address -= symbol.offset;
	return (char *)symbol.name;
}

/* A line reads `0xADDRESS : "text"`. */
static bool add_kernel_strings(struct formatter *formatter, struct bytes lines)
{
	char *copy = strndup(lines.size ? (const char *)lines.data : "", lines.size);
	bool has_memory = copy;

	for (char *rest = copy; rest;) {
		const char *line = strsep(&rest, "\n"), *string = strstr(line, ": \"");
		if (string && strlen(string) >= strlen(": \"ab\""))
			formatter->tep_register_print_string(formatter->formats,
							     string + strlen(": "),
							     strtoull(line, NULL, 16));
	}
	free(copy);
	return has_memory;
}

static struct hwt_error *load(struct formatter *formatter)
{
	void *handle = dlopen("libtraceevent.so.1", RTLD_LAZY);

#define AND_FOUND(name) &&library_function(handle, #name, (void *)&formatter->name)
	if (handle LIBTRACEEVENT_FUNCTIONS(AND_FOUND))
		return NULL;
	return error_new(HWT_ERROR_UNSUPPORTED,
			 "the fields of tracepoints need libtraceevent, or else -F -trace: %s",
			 dlerror());
}

static bool set_up(struct formatter *formatter, const struct recording *recording)
{
	formatter->tep_set_loglevel(TEP_LOG_NONE);
	formatter->formats = formatter->tep_alloc();
	if (!formatter->formats)
		return false;
	formatter->trace_seq_init(&formatter->text);
	formatter->tep_set_flag(formatter->formats, TEP_NSEC_OUTPUT);
	formatter->tep_set_long_size(formatter->formats, recording->perf_file->size_of_long);

	/* Where it cannot make out how to print one, it says so and lists the fields. */
	vector_for_each(event, &recording->events)
		if (event->format.size &&
		    !formatter->tep_find_event(formatter->formats, (int)event->attr.config))
			formatter->tep_parse_event(formatter->formats,
						   (const char *)event->format.data,
						   event->format.size, event->system);
	return !formatter->tep_set_function_resolver(formatter->formats, name_function,
						     formatter) &&
	       add_kernel_strings(formatter, recording->perf_file->kernel_strings);
}

static bool has_all_fields(const struct tep_format_field *field, size_t size)
{
	for (; field; field = field->next)
		if (field->offset < 0 || field->size < 0 ||
		    (size_t)field->offset + (size_t)field->size > size)
			return false;
	return true;
}

/* NULL when memory runs out. */
static const char *text_of(struct formatter *formatter, const struct record *sample)
{
	struct bytes raw = sample->sample.raw;
	uint64_t id = sample->event->attr.config;
	const struct tep_event *event = formatter->tep_find_event(formatter->formats, (int)id);

	/* The library goes by the id with which the sample itself begins. */
	if (!event || raw.size < sizeof(uint16_t) || load_le(raw.data, sizeof(uint16_t)) != id ||
	    !has_all_fields(event->format.common_fields, raw.size) ||
	    !has_all_fields(event->format.fields, raw.size))
		return "[the sample does not fit its tracepoint's format]";

	struct tep_record record = {
		.data = formatter->sample, .size = (int)raw.size, .cpu = sample->cpu};
	memcpy(formatter->sample, raw.data, raw.size);
	formatter->trace_seq_reset(&formatter->text);
	formatter->tep_print_event(formatter->formats, &formatter->text, &record, "%s",
				   TEP_PRINT_INFO);
	memset(formatter->sample, 0, raw.size);
	if (formatter->text.state != TRACE_SEQ__GOOD)
		return NULL;
	formatter->trace_seq_terminate(&formatter->text);
	return formatter->text.buffer;
}

static bool has_text(const struct record *sample)
{
	return sample->event && sample->event->format.size && sample->sample.raw.size;
}

static void renew_patience(void)
{
	setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_sec = PATIENCE_SECONDS}, NULL);
}

static bool send_texts(struct formatter *formatter, const struct session *session, FILE *out)
{
	const struct recording *recording = session->recording;
	struct record sample;
	size_t count = 0;

	for (moment_t i = 0; recording_find(recording, 1U << PERF_RECORD_SAMPLE, &i, &sample);
	     i++) {
		uint64_t ns = recording->sideband.items[i].time;
		if (++count % RECORDS_A_PATIENCE == 0)
			renew_patience();
		if (!has_text(&sample) || !session_holds_sample(session, ns, sample.tid))
			continue;

		formatter->space = history_task(session->history, sample.pid, sample.tid, i).space;
		const char *text = text_of(formatter, &sample);
		struct text_header header = {sample.bytes.data, text ? strlen(text) : 0};
		if (!text || !fwrite(&header, sizeof(header), 1, out) || fputs(text, out) == EOF)
			return false;
	}
	return !fflush(out);
}

/* The program's handlers would tidy up what the parent still needs. */
static _Noreturn void run_child(struct formatter *formatter, const struct session *session, int fd)
{
	FILE *out = fdopen(fd, "w");
	sigset_t none;

	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
	renew_patience();
	formatter->history = session->history;
	_exit(!out || !set_up(formatter, session->recording) ||
	      !send_texts(formatter, session, out));
}

static struct hwt_error *start_child(struct tracepoint_printer *printer,
				     struct formatter *formatter, const struct session *session)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_os("cannot make a pipe for the fields of tracepoints");
	printer->child = fork();
	if (!printer->child) {
		close(ends[0]);
		run_child(formatter, session, ends[1]);
	}

	printer->texts = printer->child > 0 ? fdopen(ends[0], "r") : NULL;
	struct hwt_error *error =
		printer->texts ? NULL
			       : error_os("cannot start a process for the fields of tracepoints");
	if (error)
		close(ends[0]);
	close(ends[1]);
	return error;
}

struct hwt_error *tracepoint_printer_open(const struct session *session,
					  struct tracepoint_printer **printer)
{
	*printer = calloc(1, sizeof(**printer));
	struct formatter *formatter = *printer ? calloc(1, sizeof(*formatter)) : NULL;
	if (!formatter)
		return error_no_memory();

	(*printer)->recording = session->recording;
	struct hwt_error *error = load(formatter);
	if (!error)
		error = start_child(*printer, formatter, session);
	free(formatter);
	return error;
}

struct hwt_error *tracepoint_printer_put(struct tracepoint_printer *printer,
					 const struct record *sample, struct text *out)
{
	struct text_header header;

	if (!has_text(sample))
		return NULL;
	/* The texts of samples that the options leave out are read and dropped. */
	while (fread(&header, sizeof(header), 1, printer->texts)) {
		if (!text_reserve(out, header.size))
			return error_no_memory();
		if (fread(out->data + out->size, 1, header.size, printer->texts) != header.size)
			break;
		if (header.record == sample->bytes.data) {
			out->size += header.size;
			return NULL;
		}
	}
	return error_new(HWT_ERROR_FORMAT,
			 "%s: libtraceevent fails on a tracepoint's format or sample, which is "
			 "damaged (cure: -F -trace)",
			 printer->recording->path);
}

void tracepoint_printer_free(struct tracepoint_printer *printer)
{
	if (printer && printer->texts)
		fclose(printer->texts);
	if (printer && printer->child > 0) {
		kill(printer->child, SIGKILL);
		waitpid(printer->child, NULL, 0);
	}
	free(printer);
}
