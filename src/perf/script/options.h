/*
 * What the user asks of `script`. The command line fills in a struct script_options for
 * script_print(). Its place filter, from --dsos and --symbols, is asked about each sample's address
 * with place_filter_takes().
 */
#pragma once

#include "decode/selection.h"
#include "perf/itrace.h"
#include "perf/script/dlfilter.h"
#include "perf/script/fields.h"

/* An empty list takes everything. */
struct place_filter {
	name_list files;
	/* Names, and addresses in hexadecimal. */
	name_list symbols;
	/* How many bytes each of those addresses stands for. */
	uint32_t address_range;
};

static inline bool place_filter_takes_all(const struct place_filter *filter)
{
	return !filter->files.count && !filter->symbols.count;
}

/* `mapping` is NULL where nothing is mapped. */
bool place_filter_takes(const struct place_filter *filter, const struct mapping *mapping,
			uint64_t address);

void place_filter_free(struct place_filter *filter);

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
