/* Opens bare trace bytes as a recording. What perf.data would say comes from the user. */
#pragma once

#include "input/recording.h"

enum {
	PT_MAX_MTC_PERIOD = 15,
	/* The most that any CPU has registers for. */
	PT_MAX_ADDRESS_RANGES = 4,
};

struct address_filter_range {
	uint64_t start, size;
	/* Tracing stops inside the range, rather than outside it. */
	bool stops;
};

struct raw_options {
	enum trace_kind kind;
	/* Each is an ELF file or FILE@ADDRESS[:OFFSET:SIZE]. In an overlap the later wins. */
	VECTOR(const char *) images;
	/* Names PREFIX.addr and PREFIX.dump, or is NULL. */
	const char *pages;
	/* In place of those two. */
	struct code_reader code_reader;
	/* Its `filter` is made from the ranges, if there are any. */
	struct pt_config pt;
	struct address_filter_range ranges[PT_MAX_ADDRESS_RANGES];
	size_t range_count;
	/* CoreSight. A trace ID of 0 stands for all. Without `has_framing`, the bytes tell. */
	struct etm_source etm;
	bool has_framing;
	enum etm_framing framing;
	bool timed;
	struct timebase timebase;
};

/* Expects any packet of Intel PT, and finds a clock if the options give one. */
void raw_assume_pt(struct raw_options *raw);

/* `mapped` is as for opening_map_input(). The options need not outlive the call. */
MUST_CHECK struct hwt_error *recording_open_raw(const char *path, struct bytes *mapped,
						const struct raw_options *options,
						struct recording **recording);

/* The bytes outlive the recording. */
MUST_CHECK struct hwt_error *recording_open_bytes(struct bytes bytes,
						  const struct raw_options *options,
						  struct recording **recording);
