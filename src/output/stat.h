/*
 * `stat`: prints a recording's counts, for people or as JSON. The statistics come from
 * counts_gather(), or from a merge.
 */
#pragma once

#include <stdio.h>

#include "analysis/statistics.h"

/* Both take settled statistics. */
MUST_CHECK struct hwt_error *stat_print(const struct statistics *statistics, FILE *out);

/* Until all of a recording's shards are in, it has what `merge` needs as well. */
MUST_CHECK struct hwt_error *stat_print_json(const struct statistics *statistics, FILE *out);
