#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "archive/pack.h"
#include "code/locate.h"
#include "input.h"
#include "input/snapshot.h"

static const struct cli_option archive_options[] = {
	{"output", 'o', "FILE", "the archive to write, or - for the standard output", take_string,
	 0},
	{0},
};

static void report_lack(struct image *image)
{
	const struct build_id *id = image_build_id(image);
	bool is_other = image_report(image).state == IMAGE_WRONG_BUILD_ID;

	fprintf(stderr, "hwtrace: warning: the archive lacks the code of %s%s%s%s\n",
		image_name(image), id->size ? ", build id " : "", build_id_text(id).digits,
		is_other ? ": the file here is another build" : "");
}

static struct hwt_error *check_request(const struct input *input, const char *output)
{
	if (!output)
		return error_new(HWT_ERROR_USAGE, "name the archive with -o, as in -o run.tar.zst");
	if (!strcmp(output, "-") && isatty(STDOUT_FILENO))
		return error_new(HWT_ERROR_USAGE, "an archive is not for a terminal; name a file");
	if (is_snapshot(input->path))
		return error_new(HWT_ERROR_USAGE,
				 "%s: an Arm snapshot holds its own code; pack its folder with tar",
				 input->path);
	return input_check_output(input, output);
}

static struct hwt_error *archive(struct input *input, const char *output)
{
	struct hwt_error *error = check_request(input, output);
	if (!error)
		error = input_open_session(input, &(struct decode_options){.need = TRACE_UNWANTED});
	if (error)
		return error;

	signal(SIGXFSZ, SIG_IGN);
	return archive_pack(&(struct pack_request){
		.recording = input->recording,
		.source = input->archive.folder.path ? input->archive.recording : input->path,
		.history = input->session.history,
		.output = output,
		.report_lack = report_lack,
	});
}

static struct hwt_error *run(int argc, char **argv, const struct global_options *global)
{
	struct input input = input_default(global);
	const char *output = NULL;
	const struct option_group groups[] = {{"Output", archive_options, (void *)&output},
					      {"Input", input_options, &input},
					      {"Finding the code", code_options, &input}};
	const struct usage usage = {
		.synopsis = "archive -o FILE [OPTIONS]",
		.description =
			"Packs a perf.data with its code and symbols into one tar.zst file,\n"
			"which every command reads with -i, on any machine.",
		.examples = "  hwtrace archive -i perf.data -o run.tar.zst\n",
		.groups = groups,
		.group_count = ARRAY_SIZE(groups),
	};

	struct hwt_error *error = options_parse(&usage, argc, argv);
	if (!error)
		error = archive(&input, output);
	input_close(&input);
	return error;
}

const struct command archive_command = {"archive", "pack a recording with its code, to take along",
					run};
