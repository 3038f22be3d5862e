/*
 * The JSON of `stat`. stat_json_write() makes it for `stat --json` and for counts files, and
 * `merge` reads it with stat_json_read(). docs/formats.md has the members that are only for
 * `merge`.
 */
#pragma once

#include "analysis/statistics.h"

/* `is_exact` adds all that `merge` needs. The caller frees the text. NULL when memory runs out. */
char *stat_json_write(const struct statistics *statistics, bool is_exact);

/* Fills empty statistics, which need freeing even if this fails. */
MUST_CHECK struct hwt_error *stat_json_read(struct bytes text, struct statistics *statistics);
