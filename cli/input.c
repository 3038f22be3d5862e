#include "input.h"

#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "image/locate/locate.h"
#include "input/jit.h"
#include "input/perf/file.h"
#include "input/snapshot/snapshot.h"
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
	return error ? error : input_select(input);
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
