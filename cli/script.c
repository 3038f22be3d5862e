#include "output/script/script.h"

#include <stddef.h>
#include <stdio.h>
#include <unistd.h>

#include "flow/sequence.h"
#include "input.h"

struct script_arguments {
	struct script_options options;
	bool has_itrace;
};

static struct hwt_error *take_itrace(void *target, const char *argument)
{
	struct script_arguments *arguments = target;

	if (!argument)
		arguments->options.itrace = (struct itrace){0};
	arguments->has_itrace = argument;
	return argument ? itrace_parse(argument, &arguments->options.itrace) : NULL;
}

static struct hwt_error *take_fields(void *target, const char *argument)
{
	return fields_parse(argument, target);
}

static const struct cli_option script_options[] = {
	{"itrace", 0, "[LETTERS]",
	 "the samples to make (default: cepwxI; on Arm, be)\n"
	 "  i[N[i|t|ms|us|ns]]  instructions, one a period\n"
	 "  b, c, r  branches; only calls; only returns\n"
	 "  e  errors   w  PTWRITE   p  power and PSB\n"
	 "  x  transactions   I  Event Trace\n"
	 "  T  take Arm's timestamps for the kernel's clock",
	 take_itrace, 0},
	{"fields", 'F', "FIELD,...",
	 "comm pid tid cpu time period event ip addr sym\nsymoff dso flags synth; +FIELD adds, -FIELD drops",
	 take_fields, offsetof(struct script_arguments, options.fields)},
	{"ns", 0, NULL, "show times to the nanosecond", take_flag,
	 offsetof(struct script_arguments, options.nanoseconds)},
	{0},
};

static struct hwt_error *print_samples(struct input *input, struct script_arguments *arguments)
{
	struct script_options *options = &arguments->options;
	struct decode_options decode = sequence_decode_options(&options->itrace);
	struct hwt_error *error = input_open_session(input, &decode);

	if (error)
		return error;
	if (!arguments->has_itrace)
		options->itrace = itrace_default(input->recording->kind);
	if (recording_is_emulated(input->recording))
		fputs("hwtrace: note: " EMULATED_NOTICE "\n", stderr);
	return script_print(&input->session, options, STDOUT_FILENO);
}

static struct hwt_error *run(int argc, char **argv, const struct global_options *global)
{
	struct input input = input_default(global);
	struct script_arguments arguments = {.options = {.fields = fields_default()}};
	const struct option_group groups[] = {{"Output", script_options, &arguments},
					      DECODE_GROUPS(&input)};
	const struct usage usage = {
		.synopsis = "script [OPTIONS]",
		.description = "Decodes a recording and prints its samples, as `perf script` does.",
		.examples =
			"  hwtrace script --itrace=b --ns\n"
			"  hwtrace script --itrace=i100ns -F time,ip,sym\n"
			"  hwtrace script -i trace.pt --raw pt --image a.bin@0x400000 --itrace=i1i\n",
		.groups = groups,
		.group_count = ARRAY_SIZE(groups),
	};

	struct hwt_error *error = options_parse(&usage, argc, argv);
	if (!error)
		error = print_samples(&input, &arguments);
	input_close(&input);
	return error;
}

const struct command script_command = {"script", "print a recording's samples as text", run};
