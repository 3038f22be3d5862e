#include "base/table.h"

#include <stdlib.h>

/* The entry that has the key, or else the free one where it belongs. */
static struct table_entry *probe(const struct table *table, uint64_t key0, uint64_t key1)
{
	uint64_t hash = (key0 * 0x9e3779b97f4a7c15) ^ key1;
	hash = (hash ^ (hash >> 32)) * 0xd6e8feb86659fd93;

	for (size_t i = hash >> 32;; i++) {
		struct table_entry *entry = &table->entries[i & (table->capacity - 1)];
		if (!entry->value || (entry->key[0] == key0 && entry->key[1] == key1))
			return entry;
	}
}

static bool grow(struct table *table)
{
	struct table grown = {.count = table->count, .capacity = MAX(table->capacity * 2, 16)};
	grown.entries = calloc(grown.capacity, sizeof(*grown.entries));
	if (!grown.entries)
		return false;

	table_for_each(entry, table)
		*probe(&grown, entry->key[0], entry->key[1]) = *entry;
	free(table->entries);
	*table = grown;
	return true;
}

void *table_get(const struct table *table, uint64_t key0, uint64_t key1)
{
	return table->count ? probe(table, key0, key1)->value : NULL;
}

bool table_put(struct table *table, uint64_t key0, uint64_t key1, void *value)
{
	if (table->count >= table->capacity / 4 * 3 && !grow(table))
		return false;

	struct table_entry *entry = probe(table, key0, key1);
	table->count += !entry->value;
	*entry = (struct table_entry){{key0, key1}, value};
	return true;
}

void table_free(struct table *table)
{
	free(table->entries);
	*table = (struct table){0};
}

struct table_entry *table_next(const struct table *table, const struct table_entry *entry)
{
	for (size_t i = entry ? (size_t)(entry - table->entries) + 1 : 0; i < table->capacity; i++)
		if (table->entries[i].value)
			return &table->entries[i];
	return NULL;
}
