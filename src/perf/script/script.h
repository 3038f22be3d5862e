/* `script`: the samples of a recording as text, in the words and columns of `perf script`. */
#pragma once

#include "decode/session.h"
#include "perf/itrace.h"
#include "perf/script/dlfilter.h"
#include "perf/script/fields.h"
#include "perf/script/place_filter.h"

struct script_options {
	struct itrace itrace;
	struct fields fields;
	bool nanoseconds;
	/* Times count from the first line, or from the line before. */
	bool relative_times, delta_times;
	bool hide_call_chains;
	/* The frames that a call chain shows. */
	uint32_t max_stack;
	bool full_source_path;
	bool pads_files;
	/* Comma-separated, or NULL. */
	const char *graph_functions;
	const struct selection *selection;
	struct place_filter places;
	/* A bit for each PERF_RECORD_* that gets a line. */
	uint32_t shown_records;
	/* With a plugin, or to a terminal, the text goes through `stdout`. */
	struct dlfilter_options plugin;
	bool is_for_terminal;
};

MUST_CHECK struct hwt_error *script_print(struct session *session,
					  const struct script_options *options, int fd);
