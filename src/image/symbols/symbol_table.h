/* The symbols of one image, with perf's rules for sizes and aliases. A zeroed table is empty. */
#pragma once

#include "base/arena.h"
#include "base/compiler.h"
#include "image/symbols/symbol_tree.h"

struct symbol_table {
	struct symbol_entry *root;
	struct arena arena;
	/* For looking up by name, where every name counts. */
	bool keeps_aliases;
};

/* Copies the entry and its name. NULL when memory runs out. */
MUST_CHECK struct symbol_entry *symbol_table_add(struct symbol_table *table,
						 struct symbol_entry entry);

/* Stretches each symbol without a size up to the next, and keeps one symbol for each start. */
void symbol_table_settle(struct symbol_table *table);

/* NULL if no symbol covers the position. */
struct symbol_entry *symbol_table_find(const struct symbol_table *table, uint64_t position);

/* The name as it is shown. It is worked out on first use. */
const char *symbol_table_name(struct symbol_table *table, struct symbol_entry *entry);

void symbol_table_free(struct symbol_table *table);
