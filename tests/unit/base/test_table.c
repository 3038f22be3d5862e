#include "base/table.h"
#include "unit.h"

TEST(a_zeroed_table_is_empty)
{
	struct table table = {0};

	CHECK(!table_get(&table, 0, 0));
	CHECK(!table_next(&table, NULL));
	table_free(&table);
}

TEST(any_pair_is_a_key)
{
	static const uint64_t keys[][2] = {{0, 0}, {0, 1}, {1, 0}, {UINT64_MAX, UINT64_MAX}};
	struct table table = {0};
	char values[4];

	for (size_t i = 0; i < 4; i++) {
		CHECK(!table_get(&table, keys[i][0], keys[i][1]));
		CHECK(table_put(&table, keys[i][0], keys[i][1], &values[i]));
	}
	for (size_t i = 0; i < 4; i++)
		CHECK(table_get(&table, keys[i][0], keys[i][1]) == &values[i]);
	table_free(&table);
	CHECK(!table.entries && !table.count);
}

TEST(putting_a_key_again_replaces_its_value)
{
	struct table table = {0};
	char first, second;

	CHECK(table_put(&table, 1, 2, &first) && table_put(&table, 1, 2, &second));
	CHECK(table_get(&table, 1, 2) == &second);
	CHECK_EQUAL(table.count, 1);
	table_free(&table);
}

/* Many keys share one half, so both halves have to be compared. */
TEST(growing_loses_no_key_and_invents_none)
{
	struct table table = {0};
	char values[5000];

	for (size_t i = 0; i < sizeof(values); i++) {
		CHECK(!table_get(&table, i / 70 << 32, i % 70));
		CHECK(table_put(&table, i / 70 << 32, i % 70, &values[i]));
	}
	CHECK_EQUAL(table.count, sizeof(values));
	for (size_t i = 0; i < sizeof(values); i++)
		CHECK(table_get(&table, i / 70 << 32, i % 70) == &values[i]);
	table_free(&table);
}

TEST(each_entry_is_visited_once)
{
	struct table table = {0};
	char visits[100] = {0};

	for (size_t i = 0; i < sizeof(visits); i++)
		CHECK(table_put(&table, i, 0, &visits[i]));
	table_for_each(entry, &table) {
		CHECK(entry->value == &visits[entry->key[0]]);
		visits[entry->key[0]]++;
	}
	for (size_t i = 0; i < sizeof(visits); i++)
		CHECK_EQUAL(visits[i], 1);
	table_free(&table);
}
