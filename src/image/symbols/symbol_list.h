/*
 * All the symbols of a file or a kernel, aliases included, so that address filters can name them.
 * Fill a list with symbol_list_of_file() or kallsyms_list(), and search its `all`.
 */
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/vector.h"

struct listed_symbol {
	/* An offset in the file, or a kernel address. */
	uint64_t start;
	/* 0 if it is not known. */
	uint64_t size;
	const char *name;
	/* The name before demangling, or NULL if that changed nothing. */
	const char *mangled_name;
	bool is_global;
	/* False for the kernel's data. */
	bool is_code;
};

/* A zeroed list is empty. */
struct symbol_list {
	VECTOR(struct listed_symbol) all;
	struct arena names;
};

/* Those of an ELF file, or of its separate debug file, in the order of their offsets. */
MUST_CHECK struct hwt_error *symbol_list_of_file(const char *path, struct symbol_list *symbols);

void symbol_list_free(struct symbol_list *symbols);
