/* `hwtrace explain`. */
#include <unistd.h>

#include "input.h"
#include "output/explanation.h"

struct explain_arguments {
	struct explain_request request;
	bool json;
};

static struct hwt_error *take_limit(void *target, const char *argument)
{
	const uint32_t *limit = target;
	struct hwt_error *error = take_u32(target, argument);

	return error || (*limit && *limit <= SURVEYED_SLOWEST)
		       ? error
		       : error_new(HWT_ERROR_USAGE, "it is from 1 to %d", SURVEYED_SLOWEST);
}

#define AT(member) offsetof(struct explain_arguments, member)

static const struct cli_option explain_options[] = {
	{"call", 0, "NAME#N", "explain this call, #slowest or #median", take_string,
	 AT(request.call)},
	{"limit", 0, "N", "the most slow calls (default: up to 32)", take_limit, AT(request.limit)},
	{"json", 0, NULL, "print one JSON object", take_flag, AT(json)},
	{0},
};

static struct hwt_error *print_explanation(struct input *input,
					   const struct explain_arguments *arguments)
{
	const struct explain_request *request = &arguments->request;
	if (!request->function == !request->call)
		return error_new(HWT_ERROR_USAGE, "name either a function, or a call with --call");
	if (request->call && request->limit)
		return error_new(HWT_ERROR_USAGE, "--limit does not go with --call");

	struct explanation explanation = {0};
	struct hwt_error *error = input_open_session(input, &(struct decode_options){0});
	if (!error)
		error = explain(&explanation, &input->session, request);
	if (!error)
		error = arguments->json
				? json_print(explanation_json(&explanation, &input->session))
				: explanation_print(&explanation, &input->session);
	explanation_free(&explanation);
	return error;
}

static struct hwt_error *run(int argc, char **argv, const struct global_options *global)
{
	struct input input = input_default(global);
	struct explain_arguments arguments = {0};
	const struct option_group groups[] = {{"Output", explain_options, &arguments},
					      DECODE_GROUPS_BUT_CALL(&input)};
	const struct usage usage = {
		.synopsis = "explain [OPTIONS] FUNCTION",
		.description =
			"Sets a function's slowest calls against typical ones, and says where the "
			"extra time went.",
		.examples = "  hwtrace explain handle_request\n"
			    "  hwtrace explain --call 'handle_request#138' --json\n",
		.groups = groups,
		.group_count = ARRAY_SIZE(groups),
		.operands = &arguments.request.function,
		.operand_count = 1,
	};

	struct hwt_error *error = options_parse(&usage, argc, argv);
	if (!error)
		error = print_explanation(&input, &arguments);
	return input_finish(&input, error);
}

const struct command explain_command = {"explain", "say why a function's slowest calls were slow",
					run};
