/*
 * A hash table from a pair of integers to a pointer that is not NULL. Start with a zeroed one.
 * Entries cannot be removed, and the table does not own what they point to.
 */
#pragma once

#include "base/compiler.h"

struct table_entry {
	uint64_t key[2];
	void *value;
};

struct table {
	struct table_entry *entries;
	size_t count;
	size_t capacity;
};

/* NULL if the key is absent. */
void *table_get(const struct table *table, uint64_t key0, uint64_t key1);

/* Adds or replaces. False when memory runs out. */
MUST_CHECK bool table_put(struct table *table, uint64_t key0, uint64_t key1, void *value);

void table_free(struct table *table);

/* The first entry in use after `entry`, or from the start if that is NULL. NULL at the end. */
struct table_entry *table_next(const struct table *table, const struct table_entry *entry);

/* Visits in no particular order. */
#define table_for_each(entry, table)                                                               \
	for (struct table_entry *entry = table_next(table, NULL); (entry);                         \
	     (entry) = table_next(table, entry))
