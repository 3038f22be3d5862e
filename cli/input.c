#include "input.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "image/locate/locate.h"
#include "input/jit.h"
#include "input/perf/file.h"
#include "input/snapshot/snapshot.h"
#include "output/gap_summary.h"
#include "terminal.h"

static unsigned usable_cpus(void)
{
	cpu_set_t cpus;
	return sched_getaffinity(0, sizeof(cpus), &cpus) == 0
		       ? CPU_COUNT(&cpus)
		       : MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
}

struct input input_default(const struct global_options *global)
{
	return (struct input){
		.path = "perf.data",
		.work.jobs = usable_cpus(),
		.search.build_id_directory = global->build_id_directory,
		.has_default_cache = global->is_default_directory,
	};
}

static struct hwt_error *open_snapshot(struct input *input)
{
	struct snapshot_options options = {input->buffer, input->arm.timestamp_hz,
					   input->raw.images.items, input->raw.images.count};

	if (input->search.symfs)
		return error_new(HWT_ERROR_USAGE,
				 "an Arm snapshot holds its own code, and has no use for --symfs");
	return recording_open_snapshot(input->unpacked.path, &options, &input->recording);
}

static struct hwt_error *open_unpacked(struct input *input)
{
	bool raw = input->raw.kind != TRACE_NONE;
	const char *path = input->unpacked.path;
	struct bytes *mapped = &input->unpacked.contents;

	if ((input->search.vmlinux || input->search.kallsyms) && (raw || is_snapshot(path)))
		return error_new(
			HWT_ERROR_USAGE,
			"--vmlinux and --kallsyms need a perf.data file, which says where the kernel ran");
	if (!raw && is_snapshot(path))
		return open_snapshot(input);
	if (input->buffer)
		return error_new(HWT_ERROR_USAGE,
				 "--buffer needs an Arm snapshot: a directory with a snapshot.ini");
	if (!raw && input->raw.images.count)
		return error_new(HWT_ERROR_USAGE,
				 "the files of --image need --raw or an Arm snapshot");
	if (!raw && input->arm.timestamp_hz)
		return error_new(HWT_ERROR_USAGE, "--timestamp-hz needs an Arm snapshot or --raw");
	if (!raw)
		return recording_open_mapped(path, mapped, &input->recording);
	if (input->search.symfs)
		return error_new(
			HWT_ERROR_USAGE,
			"a raw trace names no binaries for --symfs: give them with --image");
	return recording_open_raw(path, mapped, &input->raw, &input->recording);
}

static struct hwt_error *open_recording(struct input *input)
{
	struct hwt_error *error = raw_options_complete(&input->raw, &input->arm);
	if (error || (error = unpack_input(&input->unpacked, input->path)))
		return error;

	if (input->unpacked.has_code && input->has_default_cache)
		input->search.build_id_directory = NULL;
	error = open_unpacked(input);
	return unpack_finish(&input->unpacked, error, input->recording, &input->search);
}

void input_warn(const char *message)
{
	terminal_say("warning: ", message);
}

/* Those from the index `first` on. */
static void print_warnings(const struct input *input, size_t first)
{
	for (size_t i = first; i < input->recording->warnings.count; i++) {
		const char *warning = input->recording->warnings.items[i];
		struct text text = {0};
		locate_describe(&input->search, warning, &text);
		input_warn(text.failed ? warning : text.data);
		text_free(&text);
	}
}

struct hwt_error *input_open(struct input *input)
{
	/* As in perf, a symfs stands for the whole machine, and so has its own cache. */
	if (input->search.symfs && input->has_default_cache)
		input->search.build_id_directory = NULL;

	struct hwt_error *error = open_recording(input);
	if (error)
		return error;

	print_warnings(input, 0);
	return NULL;
}

static bool knows_cpus(const struct session *session)
{
	vector_for_each(event, &session->recording->events)
		if (event->attr.sample_type & PERF_SAMPLE_CPU)
			return true;
	return session->decoder->per_cpu || session->recording->etm_sources.count > 1;
}

static struct hwt_error *choose_times(struct input *input)
{
	const uint64_t second = 1000000000;
	struct session *session = &input->session;
	struct hwt_error *error =
		session_set_windows(session, input->time, input->time_is_relative);
	if (error)
		return error_wrap(error, "--time %s", input->time);

	struct window span = session->span;
	if (!windows_next(&session->windows, span.first) &&
	    vector_last(&session->windows)->first <= span.last)
		return NULL;

	if (input->time_is_relative)
		span = (struct window){0, span.last - span.first};
	fprintf(stderr,
		"hwtrace: warning: --time %s has a range outside the trace, which spans %" PRIu64
		".%09" PRIu64 ",%" PRIu64 ".%09" PRIu64 "%s\n",
		input->time, span.first / second, span.first % second, span.last / second,
		span.last % second, input->time_is_relative ? " with --reltime" : "");
	return NULL;
}

static struct hwt_error *add_jit_code(struct input *input)
{
	struct recording *recording = input->recording;
	size_t warned = recording->warnings.count;
	struct hwt_error *error = recording_add_jit_code(recording, input->search.symfs);

	print_warnings(input, warned);
	return error;
}

struct hwt_error *input_open_session(struct input *input, const struct decode_options *options)
{
	struct hwt_error *error = input_open(input);
	if (!error)
		error = add_jit_code(input);
	if (!error && options->timeless)
		input->recording->timed = false;
	if (!error)
		error = session_open(&input->session, input->recording, &input->search, options);
	if (error)
		return error;

	const struct decoder *decoder = input->session.decoder;
	if (input->selection.cpus.count && !knows_cpus(&input->session))
		return error_new(HWT_ERROR_USAGE,
				 "-C: this recording does not say which CPU ran what");
	for (size_t i = 0; i < decoder->warning_count; i++)
		input_warn(decoder->warnings[i]->message);
	if (!(input->prints_as_it_goes || options->log.to_stdout) || !isatty(STDOUT_FILENO))
		progress_start(&input->bar, &input->session);
	input->session.selection = input->selection;
	error = input->time ? choose_times(input) : NULL;
	return error ? error : session_share_work(&input->session, &input->work);
}

void input_close(struct input *input)
{
	session_close(&input->session);
	if (input->recording)
		recording_close(input->recording);
	unpack_close(&input->unpacked);
	vector_free(&input->raw.images);
	selection_free(&input->selection);
}

static struct hwt_error *print_gaps(const struct gaps *gaps)
{
	struct text text = {0};

	gap_summary_text(gaps, &text);
	struct hwt_error *error = text.failed ? error_no_memory() : NULL;
	if (!error)
		fprintf(stderr, "hwtrace: warning: the trace has gaps\n%.*s", (int)text.size,
			text.data);
	text_free(&text);
	return error;
}

static void name_wrong_files(const struct input *input, const struct gaps *gaps)
{
	struct text text = {0};

	if (input->session.history)
		gap_summary_wrong_files(gaps, input->session.history, &text);
	if (text.size)
		fwrite(text.data, 1, text.size, stderr);
	text_free(&text);
}

static struct hwt_error *sum_up_gaps(const struct input *input)
{
	/* The summary comes last, and status 3 must not hide an output that is cut short. */
	if (fflush(stdout) || ferror(stdout))
		return error_os("cannot write the output");

	struct gaps gaps = {0};
	struct hwt_error *error = session_gaps(&input->session, &gaps);
	name_wrong_files(input, &gaps);
	if (!error && gaps_exist(&gaps) && !input->has_shown_gaps)
		error = print_gaps(&gaps);
	if (!error && gaps_exist(&gaps) && input->strict)
		error = error_new(ERROR_GAPS, "--strict: the trace has gaps");
	if (!error && input->strict && input->recording && input->recording->is_partial)
		error = error_new(ERROR_GAPS, "--strict: the recording is not whole");
	gaps_free(&gaps);
	return error;
}

/* Any bytes pass for a raw trace, so only their decode can show that they are none. */
static bool is_no_trace(const struct input *input)
{
	vector_for_each(watch, &input->session.watches)
		if (watch->has_flow)
			return false;
	return input->raw.kind != TRACE_NONE && input->session.watches.count && !input->time &&
	       input->work.shard.count <= 1;
}

struct hwt_error *input_finish(struct input *input, struct hwt_error *error)
{
	progress_clear(&input->bar);
	if (is_no_trace(input) && (!error || error->code != HWT_ERROR_OS)) {
		error_free(error);
		error = error_new(
			HWT_ERROR_FORMAT,
			"%s: holds no trace of the kind that --raw names, or none after a sync point",
			input->path);
		input->has_shown_gaps = true;
	}
	/* Missing code can be why a decode gave nothing to work with. */
	if (!error)
		error = sum_up_gaps(input);
	else if (input->session.watches.count && error->code != HWT_ERROR_OS)
		error_free(sum_up_gaps(input));
	input_close(input);
	return error;
}
