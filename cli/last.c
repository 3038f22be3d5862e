/* `hwtrace last`. */
#include "output/last.h"

#include "input.h"

struct last_arguments {
	uint32_t limit;
	bool json;
};

static struct hwt_error *take_limit(void *target, const char *argument)
{
	const uint32_t *limit = target;
	struct hwt_error *error = take_u32(target, argument);

	return error || (*limit && *limit <= ENDING_MOST_LIMIT)
		       ? error
		       : error_new(HWT_ERROR_USAGE, "it is from 1 to %d", ENDING_MOST_LIMIT);
}

#define AT(member) offsetof(struct last_arguments, member)

static const struct cli_option last_options[] = {
	{"limit", 0, "N", "the most calls and lines (default: 10)", take_limit, AT(limit)},
	{"json", 0, NULL, "print one JSON object", take_flag, AT(json)},
	{0},
};

static struct hwt_error *print_ending(struct input *input, const struct last_arguments *arguments)
{
	struct ending ending = {0};
	struct hwt_error *error = input_open_session(input, &(struct decode_options){0});

	if (!error)
		error = ending_find(&ending, &input->session, arguments->limit);
	if (!error)
		error = arguments->json ? json_print(ending_json(&ending, &input->session))
					: ending_print(&ending, &input->session);
	ending_free(&ending);
	return error;
}

static struct hwt_error *run(int argc, char **argv, const struct global_options *global)
{
	struct input input = input_default(global);
	struct last_arguments arguments = {0};
	const struct option_group groups[] = {
		{"Output", last_options, &arguments},
		INPUT_GROUPS(&input),
		{"Threads", work_options, &input.selection.work},
		{"Choosing threads", selection_options, &input.selection},
		{"Gaps", gap_options, &input},
		{"Finding the code", code_options, &input},
	};
	const struct usage usage = {
		.synopsis = "last [OPTIONS]",
		.description = "Shows how the run ended: the signal or status, the thread, its "
			       "stack, and its last calls and lines.",
		.examples = "  hwtrace last\n"
			    "  hwtrace last --limit 50 --json\n",
		.groups = groups,
		.group_count = ARRAY_SIZE(groups),
	};

	struct hwt_error *error = options_parse(&usage, argc, argv);
	if (!error)
		error = print_ending(&input, &arguments);
	return input_finish(&input, error);
}

const struct command last_command = {"last", "show how the run ended, and what led there", run};
