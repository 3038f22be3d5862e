/*
 * The address filters of `record --filter`. address_filters_resolve() parses perf's grammar, as in
 * "filter main @ ./app", and looks the symbols up. It gives the filters as the text that the kernel
 * takes, and as a list for emulation to apply itself.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/memory.h"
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
