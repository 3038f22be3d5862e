/* The options that name a recording and its code, and the opening of them. */
#pragma once

#include "decode/selection.h"
#include "decode/session.h"
#include "input/archive/unpack.h"
#include "progress.h"
#include "raw.h"

struct input {
	const char *path;
	struct image_search search;
	bool has_default_cache;
	const char *buffer;
	struct raw_options raw;
	struct arm_options arm;
	struct selection selection;
	const char *time;
	struct work_options work;
	/* The seconds in `time` count from the first sample. */
	bool time_is_relative;
	bool strict;
	/* The command's own output has put the summary on the terminal. */
	bool has_shown_gaps;
	/* Text goes to standard output all through the decode. */
	bool prints_as_it_goes;
	struct progress_bar bar;

	struct unpacked unpacked;
	struct recording *recording;
	struct session session;
};

extern const struct cli_option input_options[], code_options[], selection_options[], time_options[],
	gap_options[], work_options[];

/* Takes a name_list. */
struct hwt_error *take_names(void *target, const char *argument);

#define INPUT_GROUPS(input)                                                                        \
	{"Input", input_options, input}, {"Raw traces", raw_options, &(input)->raw},               \
		{"Raw Intel PT", pt_options, &(input)->raw},                                       \
	{                                                                                          \
		"Raw Arm CoreSight", arm_options, &(input)->arm                                    \
	}
#define DECODE_GROUPS(input)                                                                       \
	INPUT_GROUPS(input), {"Threads", work_options, &(input)->work},                            \
		{"Choosing times", time_options, input},                                           \
		{"Choosing threads", selection_options, &(input)->selection},                      \
		{"Gaps", gap_options, input},                                                      \
	{                                                                                          \
		"Finding the code", code_options, input                                            \
	}

struct input input_default(const struct global_options *global);

/* Opens the recording, and prints its warnings. */
MUST_CHECK struct hwt_error *input_open(struct input *input);

/* The same, and then the session. */
MUST_CHECK struct hwt_error *input_open_session(struct input *input,
						const struct decode_options *options);

/* The last part of that: it gives the open session the windows, the filters and the threads. */
MUST_CHECK struct hwt_error *input_select(struct input *input);

/* Refuses an output that would destroy the input. */
MUST_CHECK struct hwt_error *input_check_output(const struct input *input, const char *output);

void input_warn(const char *message);

void input_close(struct input *input);

/* Closes it after a decode that ended with `error`. It first sums up the gaps. */
MUST_CHECK struct hwt_error *input_finish(struct input *input, struct hwt_error *error);
