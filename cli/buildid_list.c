#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "image/locate/locate.h"
#include "input.h"
#include "output/describe/build_ids.h"
#include "output/describe/record_text.h"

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

static struct hwt_error *run(int argc, char **argv, const struct global_options *global)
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

const struct command buildid_list_command = {"buildid-list", "list a recording's build ids", run};
