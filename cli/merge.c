/* `hwtrace merge`: its options, its list of files, and what --strict checks of the sum. */
#include "output/counts/merge.h"

#include <unistd.h>

#include "base/line_reader.h"
#include "base/nearest.h"
#include "input.h"

struct merge_arguments {
	struct merge merge;
	VECTOR(const char *) paths;
	const char *list;
	bool strict;
	size_t files_read;
};

static struct hwt_error *take_format(void *target, const char *argument)
{
	struct merge *merge = target;

	merge->format = merge_format_named(argument);
	return merge->format ? NULL
			     : suggest_among("bolt llvm autofdo lcov counts stat", argument,
					     error_new(HWT_ERROR_USAGE,
						       "there is no such format (see --help)"));
}

#define AT(member) offsetof(struct merge_arguments, member)

static const struct cli_option merge_options[] = {
	{"files-from", 'T', "LIST", "also the files named in LIST, one a line, or - for stdin",
	 take_string, AT(list)},
	{"output", 'o', "FILE", "the file to write (default: -)", take_string,
	 AT(merge.request.path)},
	{"format", 0, "FORMAT",
	 "counts, stat, bolt, llvm, autofdo or lcov (default: that of\n"
	 "the files, but stat for counts files without -o)",
	 take_format, AT(merge)},
	{"json", 0, NULL, "the format stat, as one JSON object", take_flag, AT(merge.json)},
	{"binary", 0, "FILE", "the program or library that a profile is of", take_string,
	 AT(merge.request.binary)},
	{"strict", 0, NULL,
	 "exit with status 3 if shards are missing or disagree,\nor if a trace has gaps", take_flag,
	 AT(strict)},
	{0},
};

/* Options can come after files, as in `merge *.counts -o all.counts`. */
static struct hwt_error *parse(const struct usage *usage, int argc, char **argv,
			       struct merge_arguments *arguments)
{
	for (;;) {
		struct hwt_error *error = options_parse(usage, argc, argv);
		if (error || optind == argc)
			return error;

		int end = strcmp(argv[optind - 1], "--") ? optind + 1 : argc;
		for (int i = optind; i < end; i++)
			if (!vector_push(&arguments->paths, argv[i]))
				return error_no_memory();
		argv[end - 1] = argv[0];
		argv += end - 1;
		argc -= end - 1;
	}
}

static struct hwt_error *check_arguments(struct merge *merge)
{
	const char *path = merge->request.path;

	if (path && merge->request.binary) {
		struct hwt_error *error =
			input_check_output(&(struct input){.path = merge->request.binary}, path);
		if (error)
			return error;
	}
	if (merge->json && !merge->format)
		merge->format = merge_format_named("stat");
	if (merge->json && merge->format->kind != MERGE_TO_STAT)
		return error_new(HWT_ERROR_USAGE, "--json is only for the format stat");
	if (merge->request.binary && (!merge->format || merge->format->kind != MERGE_TO_PROFILE))
		return error_new(HWT_ERROR_USAGE,
				 "--binary needs --format bolt, llvm, autofdo or lcov");
	if (merge->format && merge->format->kind == MERGE_TO_COUNTS && !path &&
	    isatty(STDOUT_FILENO))
		return error_new(HWT_ERROR_USAGE, "a counts file is not text: name one with -o");
	return NULL;
}

/* An old sum among the inputs would count everything twice. */
static struct hwt_error *add_file(struct merge_arguments *arguments, const char *path)
{
	const char *output = arguments->merge.request.path;
	struct hwt_error *error =
		output ? input_check_output(&(struct input){.path = path}, output) : NULL;

	arguments->files_read++;
	return error ? error : merge_file(&arguments->merge, path);
}

static struct hwt_error *add_listed_files(struct merge_arguments *arguments)
{
	struct line_reader list;
	struct hwt_error *error = NULL;

	line_reader_open_any(&list, arguments->list);
	for (const char *line; !error && (line = line_reader_next(&list));)
		error = add_file(arguments, line);
	return line_reader_finish(&list, error);
}

static struct hwt_error *add_files(struct merge_arguments *arguments)
{
	struct hwt_error *error = NULL;

	for (size_t i = 0; !error && i < arguments->paths.count; i++)
		error = add_file(arguments, arguments->paths.items[i]);
	if (!error && arguments->list)
		error = add_listed_files(arguments);
	if (!error && !arguments->files_read)
		return error_new(HWT_ERROR_USAGE, "merge needs at least one file");
	return error;
}

static struct hwt_error *finish(struct merge *merge, bool strict)
{
	if (strict && merge->has_addresses)
		return error_new(HWT_ERROR_USAGE,
				 "--strict needs counts files: %s text tells of no shards or gaps",
				 merge->format->name);

	bool is_doubtful = shard_set_audit(&merge->statistics.shards, input_warn);
	if (merge->statistics.is_partial)
		input_warn("some counts are of a recording that was not whole");
	struct hwt_error *error = merge_save(merge);
	if (error || !strict)
		return error;
	if (is_doubtful)
		return error_new(ERROR_GAPS, "--strict: the shards do not make a whole");
	if (merge->statistics.is_partial)
		return error_new(ERROR_GAPS, "--strict: a recording is not whole");
	if (loss_counts_have_gaps(&merge->statistics.losses.counts))
		return error_new(ERROR_GAPS, "--strict: the trace has gaps");
	return NULL;
}

static struct hwt_error *run(int argc, char **argv, const struct global_options *global)
{
	struct merge_arguments arguments = {.merge.request.warn = input_warn};
	const struct usage usage = {
		.synopsis = "merge [OPTIONS] FILE...",
		.description =
			"Adds up the counts of shards, or of many recordings.\n\n"
			"The files come from export --format counts, which can give any format,\n"
			"or from stat --json, or from export --format bolt, llvm or autofdo.",
		.examples = "  hwtrace export --format counts --shard 1/2 -o 1.counts\n"
			    "  hwtrace export --format counts --shard 2/2 -o 2.counts\n"
			    "  hwtrace merge 1.counts 2.counts\n"
			    "  hwtrace merge *.counts --format lcov --binary ./app -o app.info\n",
		.groups = &(struct option_group){"Options", merge_options, &arguments},
		.group_count = 1,
		.has_operands = true,
	};

	(void)global;
	struct hwt_error *error = parse(&usage, argc, argv, &arguments);
	if (!error)
		error = check_arguments(&arguments.merge);
	if (!error)
		error = add_files(&arguments);
	if (!error)
		error = finish(&arguments.merge, arguments.strict);
	merge_free(&arguments.merge);
	vector_free(&arguments.paths);
	return error;
}

const struct command merge_command = {"merge", "add up the counts of shards or of recordings", run};
