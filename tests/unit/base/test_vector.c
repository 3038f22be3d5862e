#include "base/vector.h"
#include "unit.h"

typedef VECTOR(int) ints;

static int compare_ints(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

TEST(a_zeroed_vector_is_empty)
{
	ints vector = {0};
	size_t visits = 0;

	vector_sort(&vector, compare_ints);
	vector_for_each(item, &vector)
		visits++;
	CHECK_EQUAL(visits, 0);
	CHECK(!vector.items);
}

TEST(items_keep_their_order_as_it_grows)
{
	ints vector = {0};
	int expected = 0;

	for (int i = 0; i < 1000; i++) {
		CHECK(vector_push(&vector, i));
		CHECK_EQUAL(*vector_last(&vector), i);
	}
	vector_for_each(item, &vector)
		CHECK_EQUAL(*item, expected++);
	CHECK_EQUAL(expected, 1000);
	vector_free(&vector);
	CHECK(!vector.items && !vector.count && !vector.capacity);
}

TEST(pushing_takes_few_reallocations)
{
	ints vector = {0};
	size_t growths = 0;

	for (int i = 0; i < 1 << 16; i++) {
		growths += vector.count == vector.capacity;
		CHECK(vector_push(&vector, i));
	}
	CHECK(growths <= 17);
	vector_free(&vector);
}

TEST(reserved_room_comes_after_the_items)
{
	ints vector = {0};

	CHECK(vector_push(&vector, 7));
	CHECK(vector_reserve(&vector, 100));
	CHECK(vector.capacity >= 101);
	CHECK_EQUAL(vector.count, 1);
	vector_free(&vector);
}

TEST(a_size_that_would_wrap_leaves_the_vector_as_it_was)
{
	ints vector = {0};

	CHECK(vector_push(&vector, 7));
	size_t capacity = vector.capacity;
	CHECK(!vector_reserve(&vector, SIZE_MAX));
	CHECK(!vector_extend_to(&vector, SIZE_MAX));
	CHECK_EQUAL(vector.capacity, capacity);
	CHECK_EQUAL(vector.count, 1);
	CHECK_EQUAL(vector.items[0], 7);
	vector_free(&vector);
}

TEST(extending_adds_zeros_and_never_shrinks)
{
	ints vector = {0};

	CHECK(vector_push(&vector, 7) && vector_push(&vector, 8));
	vector.count = 1;
	CHECK(vector_extend_to(&vector, 50));
	CHECK(vector_extend_to(&vector, 3));
	CHECK_EQUAL(vector.count, 50);
	for (size_t i = 0; i < 50; i++)
		CHECK_EQUAL(vector.items[i], i ? 0 : 7);
	vector_free(&vector);
}

TEST(sorting_covers_every_item)
{
	ints vector = {0};

	for (int i = 0; i < 7; i++)
		CHECK(vector_push(&vector, (i * 3 + 3) % 7));
	vector_sort(&vector, compare_ints);
	for (int i = 0; i < 7; i++)
		CHECK_EQUAL(vector.items[i], i);
	vector_free(&vector);
}
