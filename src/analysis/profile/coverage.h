/*
 * A profile in terms of the source: its functions, branches and lines, whether or not they ran. It
 * is built from one binary's profile and that binary's DWARF, and written out as lcov.
 */
#pragma once

#include "analysis/profile/profile.h"
#include "image/dwarf/scopes.h"

enum covered_kind {
	COVERED_FUNCTION,
	COVERED_BRANCH,
	COVERED_LINE,
};

struct covered {
	struct source_line source;
	enum covered_kind kind;
	/* How often it ran. */
	uint64_t count;
	union {
		/* Of a function. Those with one plain name are told apart by their lines. */
		struct {
			const char *name;
			bool has_plain_name;
		};
		/* Of a branch: its offset, and how often it was not taken and taken. */
		struct {
			uint64_t offset, ways[2];
		};
		/* Of a line, while its copies are still apart. */
		struct {
			uint32_t scope;
			bool is_statement;
			/* It counts a function's entries, and gives way to any code on the line. */
			bool is_heading;
		};
	};
};

struct coverage {
	/* By file and then by kind. Functions are in the order of names, and the rest of lines. */
	VECTOR(struct covered) items;
	/* They hold the names. */
	struct lines lines;
	struct scopes scopes;
};

/* It needs freeing even if this fails, and must not outlive the binary. */
MUST_CHECK struct hwt_error *coverage_measure(struct coverage *coverage,
					      const struct profile *profile,
					      const struct binary_file *binary);

void coverage_free(struct coverage *coverage);
