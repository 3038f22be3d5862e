#include "input.h"

#include <stddef.h>
#include <stdio.h>

const struct cli_option input_options[] = {
	{"input", 'i', "FILE", "a perf.data file or directory, or - (default: perf.data)",
	 take_string, offsetof(struct input, path)},
	{0},
};

const struct cli_option code_options[] = {
	{"symfs", 0, "DIR", "look for binaries under this directory", take_string,
	 offsetof(struct input, search.symfs)},
	{0},
};

struct input input_default(const struct global_options *global)
{
	return (struct input){
		.path = "perf.data",
		.search.build_id_directory = global->build_id_directory,
	};
}

static struct hwt_error *open_recording(struct input *input)
{
	struct hwt_error *error = raw_options_complete(&input->raw);
	if (error)
		return error;
	if (input->raw.kind == TRACE_NONE)
		return recording_open(input->path, &input->recording);
	if (input->search.symfs)
		return error_new(
			HWT_ERROR_USAGE,
			"a raw trace names no binaries for --symfs: give them with --image");
	return recording_open_raw(input->path, &input->raw, &input->recording);
}

struct hwt_error *input_open(struct input *input)
{
	struct hwt_error *error = open_recording(input);
	if (error)
		return error;

	vector_for_each(warning, &input->recording->warnings)
		fprintf(stderr, "hwtrace: warning: %s\n", *warning);
	return NULL;
}

struct hwt_error *input_open_session(struct input *input, const struct decode_options *options)
{
	struct hwt_error *error = input_open(input);
	return error ? error
		     : session_open(&input->session, input->recording, &input->search, options);
}

void input_close(struct input *input)
{
	session_close(&input->session);
	if (input->recording)
		recording_close(input->recording);
	vector_free(&input->raw.images);
}
