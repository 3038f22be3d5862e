#include <string.h>

#include "base/memory.h"
#include "unit.h"

static void check_filled(const uint8_t *object, size_t size, uint8_t value)
{
	for (size_t i = 0; i < size; i++)
		CHECK_EQUAL(object[i], value);
}

/* The second round gets the memory that the first has soiled. */
TEST(objects_are_zeroed_aligned_and_apart)
{
	struct arena arena = {0};
	uint8_t *objects[1000];

	for (int round = 0; round < 2; round++) {
		for (size_t size = 0; size < 1000; size++) {
			objects[size] = arena_alloc(&arena, size);
			CHECK(objects[size]);
			CHECK_EQUAL((uintptr_t)objects[size] % sizeof(uint64_t), 0);
			check_filled(objects[size], size, 0);
			memset(objects[size], (uint8_t)size, size);
		}
		for (size_t size = 0; size < 1000; size++)
			check_filled(objects[size], size, (uint8_t)size);
		arena_free(&arena);
	}
}

TEST(empty_objects_have_addresses_of_their_own)
{
	struct arena arena = {0};
	void *first = arena_alloc(&arena, 0), *second = arena_alloc(&arena, 0);

	CHECK(first && second && first != second);
	arena_free(&arena);
}

TEST(an_object_can_be_larger_than_a_slab)
{
	struct arena arena = {0};
	uint8_t *large = arena_alloc(&arena, 1 << 20);

	CHECK(large);
	memset(large, 0xff, 1 << 20);
	CHECK(arena_alloc(&arena, 8));
	check_filled(large, 1 << 20, 0xff);
	arena_free(&arena);
}

TEST(a_size_that_would_wrap_is_refused)
{
	struct arena arena = {0};

	CHECK(arena_alloc(&arena, 8));
	CHECK(!arena_alloc(&arena, SIZE_MAX));
	CHECK(!arena_alloc(&arena, SIZE_MAX - 7));
	arena_free(&arena);
}

TEST(a_string_is_cut_to_size_and_ends_in_a_nul)
{
	struct arena arena = {0};
	const char *aligned = arena_string(&arena, "12345678 and more", 8);

	CHECK_STRING(arena_string(&arena, "next", 4), "next");
	CHECK_STRING(aligned, "12345678");
	CHECK_STRING(arena_string(&arena, NULL, 0), "");
	arena_free(&arena);
}
