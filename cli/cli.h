/*
 * What the subcommands share. Each defines a `struct command`, which main.c lists. Its run() parses
 * the arguments, calls the library and returns any error, which main() prints.
 */
#pragma once

#include <getopt.h>

#include "base/error.h"

enum exit_status {
	EXIT_DONE = 0,
	EXIT_FAILED = 1,
	EXIT_USAGE = 2,
	EXIT_GAPS = 3,
	EXIT_OVER_LIMIT = 4,
};

/* What comes before the subcommand. */
struct global_options {
	const char *build_id_directory;
	/* The user did not name it. */
	bool is_default_directory;
};

struct command {
	const char *name;
	const char *summary;
	/* `argv[0]` is the command's name. */
	struct hwt_error *(*run)(int argc, char **argv, const struct global_options *global);
};

extern const struct command record_command, script_command, stat_command, report_command,
	dump_command, info_command, doctor_command, inject_command, export_command,
	buildid_list_command, archive_command, merge_command, explain_command, diff_command,
	last_command, annotate_command;
