/*
 * Adds up the files that `stat` and `export` write. Set the first members of a struct merge, give
 * each file to merge_file(), write the sum with merge_save(), and call merge_free().
 */
#pragma once

#include "output/counts/file.h"
#include "output/export/profile/export.h"

struct merge_format {
	const char *name;
	enum {
		MERGE_TO_COUNTS,
		MERGE_TO_STAT,
		/* Of one binary. A compiler's can be made of its own text too. */
		MERGE_TO_PROFILE,
	} kind;
	enum profile_format profile;
};

/* The caller sets the first three members, and zeroes the rest. */
struct merge {
	/* If it is NULL, the first file decides. */
	const struct merge_format *format;
	bool json;
	/* The path is NULL for standard output. */
	struct export_request request;

	bool has_statistics, has_addresses;
	struct statistics statistics;
	struct profiles profiles;
	struct address_counts addresses;
	/* The first file that held nothing. Owned. */
	char *empty_path;
};

/* NULL if there is none. */
const struct merge_format *merge_format_named(const char *name);

/* "-" is standard input. */
MUST_CHECK struct hwt_error *merge_file(struct merge *merge, const char *path);

/* After at least one file. */
MUST_CHECK struct hwt_error *merge_save(struct merge *merge);

void merge_free(struct merge *merge);
