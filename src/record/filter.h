/* The address filters of `record --filter`: perf's grammar in, the kernel's out. */
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/vector.h"

enum filter_action {
	/* Traces only inside the range. */
	FILTER_RANGE,
	/* Tracing begins, or ends, when the address is reached. */
	FILTER_START,
	FILTER_STOP,
	/* Tracing ends when the range is entered. The kernel knows it as a `stop` with a size. */
	FILTER_TRACESTOP,
};

struct address_filter {
	enum filter_action action;
	/* An offset in the file, or a kernel address if there is no file. */
	uint64_t start;
	/* 0 if it is a single address. */
	uint64_t size;
	/* Absolute and without links, as mappings name it. NULL for the kernel. */
	const char *file;
};

/* A zeroed set is empty. */
struct address_filters {
	VECTOR(struct address_filter) list;
	/* As the kernel takes them: "filter 0x1000/0x20@/bin/ls,stop 0x2000/0x8@/bin/ls". */
	const char *text;
	struct arena strings;
};

/*
 * `kallsyms` is NULL for the running kernel's, and `most` is how many filters the tracer has. The
 * set needs freeing even if this fails.
 */
MUST_CHECK struct hwt_error *address_filters_resolve(const char *text, const char *kallsyms,
						     size_t most, struct address_filters *filters);

void address_filters_free(struct address_filters *filters);

/* Address filters as the user writes them: ACTION PLACE [/ PLACE] [@FILE], one after another. */

enum {
	/* No `#n` follows the symbol, so it must be the only one of its name. */
	OCCURRENCE_ONLY = -1,
	OCCURRENCE_GLOBAL = 0,
};

struct filter_place {
	/* NULL if the place is a number. */
	const char *symbol;
	/* Which of the symbols of that name, from 1, or one of the above. */
	int occurrence;
	uint64_t number;
};

struct written_filter {
	enum filter_action action;
	struct filter_place from;
	/* A size, or the last symbol of the range. */
	struct filter_place to;
	bool is_range;
	const char *file;
};

typedef VECTOR(struct written_filter) written_filters_t;

/* The names go into `strings`. */
MUST_CHECK struct hwt_error *filters_parse(const char *text, struct arena *strings,
					   written_filters_t *filters);
