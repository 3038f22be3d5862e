/*
 * `inject`: writes a perf.data in which samples take the place of the trace, for tools that cannot
 * decode one. Open a session with sequence_decode_options(), and call inject_write().
 */
#pragma once

#include "decode/session.h"
#include "perf/itrace.h"

struct inject_options {
	const char *path;
	struct itrace itrace;
	/* Leaves out the samples that were recorded beside the trace. */
	bool strip;
};

/* The file appears whole or not at all. */
MUST_CHECK struct hwt_error *inject_write(struct session *session,
					  const struct inject_options *options);
