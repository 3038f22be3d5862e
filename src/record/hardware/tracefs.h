/*
 * The kernel's tracepoints, as tracefs lists them. A plan finds them by name with tracefs_find().
 * A sample of one is only bytes, so tracefs_describe() then makes the file's tracing data, which
 * tells readers their fields and how to print them.
 */
#pragma once

#include "base/error.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/vector.h"

struct tracepoint {
	const char *system, *name;
	uint64_t id;
};

/* A zeroed one is empty. */
struct tracepoints {
	VECTOR(struct tracepoint) list;
	struct arena names;
};

/* Adds those that match two shell patterns. It is an error if none does. */
MUST_CHECK struct hwt_error *tracefs_find(const char *system, const char *name,
					  struct tracepoints *found);

MUST_CHECK struct hwt_error *tracefs_describe(const struct tracepoints *tracepoints,
					      struct text *data);

void tracepoints_free(struct tracepoints *tracepoints);
