#include "input.h"

#include <sched.h>
#include <stdio.h>
#include <unistd.h>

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

void input_warn(const char *message)
{
	terminal_say("warning: ", message);
}

static struct hwt_error *open_and_warn(struct input *input, bool wants_jit_code)
{
	const struct input_request request = {
		.path = input->path,
		.raw = &input->raw,
		.buffer = input->buffer,
		.search = input->search,
		.wants_default_cache = input->has_default_cache,
		.wants_jit_code = wants_jit_code,
	};
	struct hwt_error *error = open_input(&input->opened, &request);

	input->recording = input->opened.recording;
	for (size_t i = 0; input->recording && i < input->recording->warnings.count; i++)
		input_warn(input->recording->warnings.items[i]);
	return error;
}

struct hwt_error *input_open(struct input *input)
{
	return open_and_warn(input, false);
}

struct hwt_error *input_open_session(struct input *input, const struct decode_options *options)
{
	struct hwt_error *error = open_and_warn(input, true);
	if (!error && options->timeless)
		input->recording->timed = false;
	if (!error)
		error = session_open(&input->session, input->recording, &input->opened.search,
				     options);
	return error ? error : input_select(input);
}

void input_close(struct input *input)
{
	session_close(&input->session);
	close_input(&input->opened);
	raw_trace_free(&input->raw);
	selection_free(&input->selection);
}
