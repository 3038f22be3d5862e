#include "decode/range_clock.h"
#include "unit.h"

static struct mark stamp(uint64_t order, uint32_t position, uint64_t instructions)
{
	return (struct mark){.kind = MARK_TIME,
			     .position = position,
			     .time.order = order,
			     .instructions = instructions};
}

static void take_stamp(struct range_clock *clock, uint64_t order)
{
	struct mark mark = stamp(order, 0, 0);

	range_clock_take(clock, &mark);
}

/* Goes on with a search through a batch of so many steps, and these marks. */
#define SEARCH(search, step_count, ...)                                                            \
	stamp_search_batch(                                                                        \
		search,                                                                            \
		&(struct batch){                                                                   \
			.steps.count = (step_count),                                               \
			.marks = {(struct mark[]){__VA_ARGS__},                                    \
				  sizeof((struct mark[]){__VA_ARGS__}) / sizeof(struct mark), 0}}, \
		0, 0)

/* It stands at `order`, and can run up to `next_stamp`. */
static struct range_clock running(uint64_t order, uint64_t next_stamp)
{
	struct range_clock clock = {0};

	range_clock_settle(&clock, &(struct stamp_search){.outcome = STAMP_FOUND, .order = order});
	take_stamp(&clock, next_stamp);
	return clock;
}

TEST(ten_instructions_make_a_unit_and_the_rest_is_carried)
{
	struct range_clock clock = running(1000, 2000);

	range_clock_pass(&clock, 9);
	CHECK_EQUAL(clock.order, 1000);
	range_clock_pass(&clock, 26);
	CHECK_EQUAL(clock.order, 1003);
	range_clock_pass(&clock, 5);
	CHECK_EQUAL(clock.order, 1004);
}

TEST(it_lags_by_one_timestamp_and_never_passes_that)
{
	struct range_clock clock = running(1000, 2000);

	take_stamp(&clock, 2005);
	CHECK_EQUAL(clock.order, 2000);
	range_clock_pass(&clock, 1000000);
	CHECK_EQUAL(clock.order, 2005);
}

TEST(the_allowance_is_the_last_instruction_before_a_time)
{
	struct range_clock clock = running(1000, 2000);

	range_clock_pass(&clock, 3);
	CHECK_EQUAL(range_clock_allowance(&clock, 1000), 0);
	CHECK_EQUAL(range_clock_allowance(&clock, 2001), UINT64_MAX);
	CHECK_EQUAL(range_clock_allowance(&clock, 2000), 9996);
	range_clock_pass(&clock, 9996);
	CHECK_EQUAL(clock.order, 1999);
	range_clock_pass(&clock, 1);
	CHECK_EQUAL(clock.order, 2000);
}

TEST(after_a_break_it_counts_back_from_the_next_timestamp)
{
	struct range_clock clock = running(1000, 2000);

	range_clock_take(&clock, &(struct mark){.kind = MARK_CLOCK_BREAK, .instructions = 100});
	CHECK_EQUAL(clock.state, CLOCK_ADRIFT);
	struct stamp_search search = {.broken_at = clock.broken_at};
	SEARCH(&search, 20, stamp(5000, 10, 359), stamp(6000, 15, 400));
	range_clock_settle(&clock, &search);
	CHECK_EQUAL(clock.order, 5000 - 25);

	/* All up to that timestamp has this one time. */
	range_clock_pass(&clock, 259);
	CHECK_EQUAL(clock.order, 5000 - 25);
}

TEST(it_counts_back_only_to_the_last_break)
{
	struct stamp_search search = {0};

	SEARCH(&search, 20, {.kind = MARK_CLOCK_BREAK, .instructions = 300}, stamp(5000, 10, 400));
	CHECK_EQUAL(search.order, 4990);
}

TEST(counting_back_stops_at_zero_and_at_the_time_so_far)
{
	struct range_clock clock = running(1000, 2000);
	struct stamp_search search = {0};

	SEARCH(&search, 1, stamp(5, 1, 100));
	CHECK_EQUAL(search.order, 0);
	range_clock_settle(&clock, &search);
	CHECK_EQUAL(clock.order, 1000);
}

TEST(a_search_reaches_1023_steps_however_they_are_batched)
{
	struct stamp_search near = {0};

	stamp_search_batch(&near, &(struct batch){.steps.count = 1500}, 500, 0);
	CHECK_EQUAL(near.outcome, STAMP_SOUGHT);
	struct stamp_search far = near, none = near;
	SEARCH(&near, 100, stamp(5000, 23, 0));
	CHECK_EQUAL(near.outcome, STAMP_FOUND);
	SEARCH(&far, 100, stamp(5000, 24, 0));
	CHECK_EQUAL(far.outcome, STAMP_OUT_OF_REACH);
	stamp_search_batch(&none, &(struct batch){.steps.count = 24}, 0, 0);
	CHECK_EQUAL(none.outcome, STAMP_OUT_OF_REACH);
}

TEST(without_a_timestamp_in_reach_the_estimate_holds_until_one_comes)
{
	struct range_clock clock = {0};

	range_clock_take(&clock, &(struct mark){.kind = MARK_ESTIMATE,
						.subkind = ESTIMATE_UNTIL_STAMP,
						.time.order = 700});
	range_clock_settle(&clock, &(struct stamp_search){.outcome = STAMP_OUT_OF_REACH});
	range_clock_pass(&clock, 50000);
	CHECK_EQUAL(clock.order, 700);
	take_stamp(&clock, 900);
	CHECK_EQUAL(clock.order, 900);
}

TEST(a_time_from_the_sideband_ends_a_search_and_can_set_the_clock_back)
{
	const struct mark estimate = {
		.kind = MARK_ESTIMATE, .subkind = ESTIMATE_FROM_SIDEBAND, .time.order = 700};
	struct range_clock clock = running(1000, 2000);
	struct stamp_search search = {0};

	SEARCH(&search, 1, estimate, stamp(5000, 1, 0));
	CHECK_EQUAL(search.outcome, STAMP_OUT_OF_REACH);
	range_clock_take(&clock, &estimate);
	CHECK_EQUAL(clock.order, 700);
}
