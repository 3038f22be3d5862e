/* Finds what the symbols of an address filter stand for. */
#pragma once

#include "image/symbols/symbol_list.h"
#include "record/filter/syntax.h"

struct filter_extent {
	/* The size is 0 if nothing tells it. */
	uint64_t start, size;
};

/* The symbols of one file, or of the kernel and its modules. */
struct filter_scope {
	/* The file, or the kallsyms. */
	const char *path;
	bool is_kernel;
	struct symbol_list symbols;
};

/* Fills `symbols`, which the caller frees in any case. */
MUST_CHECK struct hwt_error *filter_scope_load(struct filter_scope *scope);

MUST_CHECK struct hwt_error *filter_scope_find(const struct filter_scope *scope,
					       const struct filter_place *place,
					       struct filter_extent *extent);

/* From the lowest function to a page past the highest, whose size kallsyms does not tell. */
struct filter_extent filter_scope_whole_kernel(const struct filter_scope *kernel);
