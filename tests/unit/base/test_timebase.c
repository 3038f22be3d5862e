/* The rule is that of time_zero, time_mult and time_shift in linux/perf_event.h. */
#include "base/timebase.h"
#include "unit.h"

/* 2.5 GHz: a tick is 0.4 ns, and 0.4 * 2^31 is 858993459.2. */
static const struct timebase fast = {.zero = 1000, .mult = 858993459, .shift = 31};

TEST(nanoseconds_stay_as_they_are)
{
	CHECK_EQUAL(timebase_ns(&TIMEBASE_NS, UINT64_MAX), UINT64_MAX);
	CHECK_EQUAL(timebase_ticks(&TIMEBASE_NS, UINT64_MAX), UINT64_MAX);
}

TEST(a_time_rounds_down_and_a_duration_has_no_zero)
{
	CHECK_EQUAL(timebase_ns(&fast, 0), 1000);
	CHECK_EQUAL(timebase_ns(&fast, 5), 1001);
	CHECK_EQUAL(timebase_ns(&fast, 6), 1002);
	CHECK_EQUAL(timebase_duration_ns(&fast, 2500000000), 999999999);
}

/* A plain product of ticks and `mult` would overflow after nine seconds. */
TEST(a_counter_that_has_run_for_years_does_not_overflow)
{
	uint64_t ticks = (UINT64_C(1) << 60) + (UINT64_C(1) << 30);
	uint64_t ns = 1000 + (UINT64_C(858993459) << 29) + 429496729;

	CHECK_EQUAL(timebase_ns(&fast, ticks), ns);
	/* Half a nanosecond was rounded away, which is a tick and a quarter. */
	CHECK_EQUAL(timebase_ticks(&fast, ns), ticks - 2);
}

TEST(zero_can_be_negative)
{
	const struct timebase base = {.zero = -UINT64_C(500), .mult = 3, .shift = 1};

	CHECK_EQUAL(timebase_ns(&base, 1000), 1000);
	CHECK_EQUAL(timebase_ticks(&base, 1000), 1000);
	CHECK_EQUAL(timebase_ticks_in(&base, 1000), 666);
}

TEST(a_narrow_counter_is_widened_from_the_epoch_on)
{
	const struct timebase base = {.mult = 1, .epoch = 0x5fff0, .mask = 0xffff};

	CHECK_EQUAL(timebase_ns(&base, 0xfff0), 0x5fff0);
	CHECK_EQUAL(timebase_ns(&base, 0x0002), 0x60002);
	CHECK_EQUAL(timebase_ns(&base, 0xffef), 0x6ffef);
}

TEST(a_rate_gets_the_most_precise_multiplier_that_fits)
{
	/* A tick is 40 ns, and 40 * 2^27 needs 33 bits. */
	CHECK_EQUAL(timebase_of_rate(25000000).shift, 26);
	CHECK_EQUAL(timebase_of_rate(25000000).mult, UINT64_C(40) << 26);
	/* 2^32 / 100 is 42949672.96. */
	CHECK_EQUAL(timebase_of_rate(TIMEBASE_MAX_HZ).shift, 32);
	CHECK_EQUAL(timebase_of_rate(TIMEBASE_MAX_HZ).mult, 42949673);
	CHECK_EQUAL(timebase_of_rate(1).shift, 2);
	CHECK_EQUAL(timebase_of_rate(1).mult, 4000000000);
}
