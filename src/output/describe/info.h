/* Prints `info` and `buildid-list` for an open recording. Neither decodes any trace. */
#pragma once

#include <stdio.h>

#include "input/recording.h"

/*
 * `with_hits` leaves out those in which no sample lies. As in perf, that is implied for a file with
 * no table of build ids, and is not done for one with a trace.
 */
MUST_CHECK struct hwt_error *build_ids_print(const struct recording *recording, bool with_hits,
					     bool is_plain, FILE *out);

/* Fails only if `out` does. */
MUST_CHECK struct hwt_error *info_print(const struct recording *recording, FILE *out);
