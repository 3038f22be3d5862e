/*
 * The counts file, which holds statistics and the profiles of all binaries. `export` writes one
 * with counts_file_save(), and `merge` reads it back. docs/formats.md has its layout.
 */
#pragma once

#include "analysis/profile/profile.h"
#include "analysis/statistics.h"

bool is_counts_file(struct bytes bytes);

/* Both must have been through statistics_settle() and profiles_settle(). */
MUST_CHECK struct hwt_error *counts_file_save(const char *path, const struct statistics *statistics,
					      const struct profiles *profiles);

/* Fills empty ones, which need freeing even if this fails. `profiles` can be NULL. */
MUST_CHECK struct hwt_error *counts_file_read(struct bytes bytes, struct statistics *statistics,
					      struct profiles *profiles);
