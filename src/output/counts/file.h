/* The counts file: statistics, and the profiles of all binaries. docs/formats.md has its layout. */
#pragma once

#include "analysis/profile/profile.h"
#include "analysis/statistics.h"

bool is_counts_file(struct bytes bytes);

/* Both are settled. */
MUST_CHECK struct hwt_error *counts_file_save(const char *path, const struct statistics *statistics,
					      const struct profiles *profiles);

/* Fills empty ones, which need freeing even if this fails. `profiles` can be NULL. */
MUST_CHECK struct hwt_error *counts_file_read(struct bytes bytes, struct statistics *statistics,
					      struct profiles *profiles);
