/*
 * Loads a perf.data file, directory or pipe stream into an empty recording. Call perf_file_load(),
 * then let the trace's protocol read its metadata, and then call perf_file_finish().
 */
#pragma once

#include "input/recording.h"

/* If `mapped` has the file's bytes already, they are taken from there. */
MUST_CHECK struct hwt_error *perf_file_load(struct recording *recording, const char *path,
					    struct bytes *mapped);

MUST_CHECK struct hwt_error *perf_file_finish(struct recording *recording);
