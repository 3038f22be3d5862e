#include "process/timeline.h"
#include "unit.h"

enum {
	INITIAL = 99
};

TEST(a_zeroed_timeline_always_has_the_initial_value)
{
	struct timeline timeline = {0};

	CHECK_EQUAL(timeline_at(&timeline, 0, INITIAL), INITIAL);
	CHECK_EQUAL(timeline_at(&timeline, UINT32_MAX, INITIAL), INITIAL);
	CHECK_EQUAL(timeline_latest(&timeline, INITIAL), INITIAL);
}

TEST(a_value_holds_from_its_moment_until_the_next)
{
	struct timeline timeline = {0};

	for (uint32_t value = 1; value <= 9; value++)
		CHECK(timeline_set(&timeline, 10 * value, value));
	for (moment_t moment = 0; moment < 100; moment++) {
		CHECK_EQUAL(timeline_at(&timeline, moment, INITIAL),
			    moment < 10 ? INITIAL : moment / 10);
		CHECK_EQUAL(timeline_count_changes(&timeline, moment), moment / 10);
	}
	CHECK_EQUAL(timeline_at(&timeline, UINT32_MAX, INITIAL), 9);
	CHECK_EQUAL(timeline_latest(&timeline, INITIAL), 9);
	timeline_free(&timeline);
}

TEST(the_last_change_of_a_moment_wins)
{
	struct timeline timeline = {0};

	CHECK(timeline_set(&timeline, 0, 1) && timeline_set(&timeline, 0, 2));
	CHECK_EQUAL(timeline_at(&timeline, 0, INITIAL), 2);
	timeline_free(&timeline);
}

TEST(the_same_value_again_is_no_change)
{
	struct timeline timeline = {0};

	CHECK(timeline_set(&timeline, 1, 0) && timeline_set(&timeline, 2, 0));
	CHECK_EQUAL(timeline_count_changes(&timeline, 2), 1);
	CHECK_EQUAL(timeline_at(&timeline, 1, INITIAL), 0);
	timeline_free(&timeline);
}
