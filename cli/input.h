/*
 * The options that name a recording and its code, and the opening of them. A command starts from
 * input_default(), lists INPUT_GROUPS() or DECODE_GROUPS() among its options, and calls
 * input_open() or input_open_session(). If it has decoded, it ends with input_finish(), which
 * prints the summary of losses.
 */
#pragma once

#include "decode/open.h"
#include "decode/selection.h"
#include "decode/session.h"
#include "options.h"
#include "progress.h"

enum {
	/* For the options for bare traces, of all protocols together. */
	MAX_RAW_OPTIONS = 64
};

/* What one of a protocol's options for bare traces is given as its target. */
struct bound_option {
	struct raw_trace *raw;
	const struct protocol *protocol;
	const struct raw_option *option;
};

struct input {
	const char *path;
	/* What the summary of gaps calls it, if a command has several. */
	const char *label;
	struct image_search search;
	bool has_default_cache;
	const char *buffer;
	struct raw_trace raw;
	struct selection selection;
	/* NULL, or as call_select() takes it. */
	const char *call;
	bool strict;
	/* The command's own output has put the summary on the terminal. */
	bool has_shown_gaps;
	/* Text goes to standard output all through the decode. */
	bool prints_as_it_goes;
	struct progress_bar bar;

	struct cli_option raw_options[MAX_RAW_OPTIONS + 1];
	struct bound_option bound_options[MAX_RAW_OPTIONS];
	char raw_help[160];

	struct opened_input opened;
	/* That of `opened`. */
	struct recording *recording;
	struct session session;
};

extern const struct cli_option input_options[], code_options[], selection_options[], time_options[],
	call_options[], gap_options[], work_options[], shard_options[];

/* Takes a name_list. */
struct hwt_error *take_names(void *target, const char *argument);

/* Takes an enum weight. */
struct hwt_error *take_weight(void *target, const char *argument);

/* For --image. Takes a struct raw_trace. */
struct hwt_error *take_image(void *target, const char *argument);

/* The options for any bare trace, followed by those of each protocol that has some. */
struct option_group raw_options(struct input *input);

#define INPUT_GROUPS(input) {"Input", input_options, input}, raw_options(input)
/* Only the commands that count can take a shard. */
#define SHARD_GROUP(input)                                                                         \
	{                                                                                          \
		"Sharing the work among machines", shard_options, &(input)->selection.work.shard   \
	}
/* For a command whose --call has a meaning of its own. */
#define DECODE_GROUPS_BUT_CALL(input)                                                              \
	INPUT_GROUPS(input), {"Threads", work_options, &(input)->selection.work},                  \
		{"Choosing times", time_options, input},                                           \
		{"Choosing threads", selection_options, &(input)->selection},                      \
		{"Gaps", gap_options, input},                                                      \
	{                                                                                          \
		"Finding the code", code_options, input                                            \
	}
#define DECODE_GROUPS(input) {"Choosing a call", call_options, input}, DECODE_GROUPS_BUT_CALL(input)

struct input input_default(const struct global_options *global);

/* Opens the recording, and prints its warnings. */
MUST_CHECK struct hwt_error *input_open(struct input *input);

/* The same, and then the session. */
MUST_CHECK struct hwt_error *input_open_session(struct input *input,
						const struct decode_options *options);

/* The last part of that: it gives the open session the selection, the call and the threads. */
MUST_CHECK struct hwt_error *input_select(struct input *input);

/* Refuses an output that would destroy the input. */
MUST_CHECK struct hwt_error *input_check_output(const struct input *input, const char *output);

void input_warn(const char *message);

void input_close(struct input *input);

/* Closes it after a decode that ended with `error`. It first sums up the gaps. */
MUST_CHECK struct hwt_error *input_finish(struct input *input, struct hwt_error *error);
