/* `dump` and `info`, which read a recording without decoding it. */
#include "input.h"
#include "output/describe/dump.h"
#include "output/describe/info.h"
#include "terminal.h"

static struct hwt_error *describe(int argc, char **argv, const struct global_options *global,
				  struct usage usage,
				  struct hwt_error *(*print)(const struct recording *, FILE *))
{
	struct input input = input_default(global);
	const struct option_group groups[] = {INPUT_GROUPS(&input)};
	usage.groups = groups;
	usage.group_count = ARRAY_SIZE(groups);

	struct hwt_error *error = options_parse(&usage, argc, argv);
	if (!error)
		error = terminal_guard_output();
	if (!error)
		error = input_open(&input);
	if (!error)
		error = print(input.recording, stdout);
	input_close(&input);
	return error;
}

static struct hwt_error *run_dump(int argc, char **argv, const struct global_options *global)
{
	const struct usage usage = {
		.synopsis = "dump [OPTIONS]",
		.description = "Lists a recording's records and trace packets, with their offsets.",
		.examples = "  hwtrace dump | less\n"
			    "  hwtrace dump -i trace.pt --raw pt\n",
	};
	return describe(argc, argv, global, usage, dump_print);
}

static struct hwt_error *run_info(int argc, char **argv, const struct global_options *global)
{
	const struct usage usage = {
		.synopsis = "info [OPTIONS]",
		.description = "Says what was recorded, how, and on what.",
		.examples = "  hwtrace info -i run.data\n",
	};
	return describe(argc, argv, global, usage, info_print);
}

const struct command dump_command = {"dump", "list records and packets", run_dump};
const struct command info_command = {"info", "say what was recorded, how and on what", run_info};
