/* `dump`, `info` and `buildid-list`, which read a recording without decoding it. */
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "image/locate/locate.h"
#include "input.h"
#include "output/describe/dump.h"
#include "output/describe/info.h"
#include "output/describe/record_text.h"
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

static const struct cli_option list_options[] = {
	{"with-hits", 'H', NULL, "only the binaries that samples lie in", take_flag, 0},
	{0},
};

/* False if it is no ELF file with a build id. */
static bool print_id_of_binary(const char *path)
{
	struct stat status;
	if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
		return false;

	struct bytes contents;
	error_free(file_map(path, &contents));
	struct build_id id = elf_build_id(contents);
	file_unmap(&contents);
	if (id.size) {
		build_id_print(&id, stdout);
		putchar('\n');
	}
	return id.size;
}

static struct hwt_error *run_list(int argc, char **argv, const struct global_options *global)
{
	struct input input = input_default(global);
	bool with_hits = false;
	const struct option_group groups[] = {{"Output", list_options, &with_hits},
					      {"Input", input_options, &input}};
	const struct usage usage = {
		.synopsis = "buildid-list [OPTIONS]",
		.description = "Lists the build ids in a recording, or prints that of an ELF file.",
		.examples = "  hwtrace buildid-list -i run.data\n",
		.groups = groups,
		.group_count = ARRAY_SIZE(groups),
	};

	struct hwt_error *error = options_parse(&usage, argc, argv);
	if (error || print_id_of_binary(input.path))
		return error;
	error = input_open(&input);
	if (!error)
		error = build_ids_print(input.recording, with_hits, isatty(STDOUT_FILENO), stdout);
	input_close(&input);
	return error;
}

const struct command buildid_list_command = {"buildid-list", "list a recording's build ids",
					     run_list};
