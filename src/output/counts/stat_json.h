/* The JSON of `stat`, both ways. docs/formats.md has the members that are only for `merge`. */
#pragma once

#include "analysis/statistics.h"

/* An exact one loses nothing. The caller frees the text. NULL when memory runs out. */
char *stat_json_write(const struct statistics *statistics, bool is_exact);

/* Fills empty statistics, which need freeing even if this fails. */
MUST_CHECK struct hwt_error *stat_json_read(struct bytes text, struct statistics *statistics);
