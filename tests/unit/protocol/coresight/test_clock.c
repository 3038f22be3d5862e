#include "protocol/coresight/clock.h"
#include "unit.h"

enum {
	/* TRCCONFIGR.TS, and its like in the ETMCR of ETMv3 and PTM. */
	TIMESTAMPS = 1 << 11,
	OLDER_TIMESTAMPS = 1 << 28,
	/* The kernel's ts_source. */
	VIRTUAL = 1,
	PHYSICAL = 2,
};

/* A-Sync and Trace Info, and then a timestamp of 7 bits or none. */
#define SYNC "\0\0\0\0\0\0\0\0\0\0\0\x80\x01\x00"
#define TRACE(literal) ((struct bytes){(const uint8_t *)(literal), sizeof(literal) - 1})
#define STAMP_AT_100 TRACE(SYNC "\x02\x64")
#define STAMP_AT_0 TRACE(SYNC "\x02\x00")
#define NO_STAMP TRACE(SYNC)

/* A tick is 40 ns, from 1000 ns on. Two of the four records have the same time. */
struct fixture {
	struct sideband_entry records[4];
	struct etm_source units[2];
	struct etm_sources sources;
	struct recording recording;
};

static void set_up(struct fixture *f, uint64_t second_counter)
{
	*f = (struct fixture){
		.records = {{.time = 2000}, {.time = 7000}, {.time = 7000}, {.time = 9000}},
		.units = {{.protocol = ETM_V4, .config = TIMESTAMPS, .timestamp_source = VIRTUAL},
			  {.protocol = ETM_V4, .timestamp_source = second_counter}},
		.sources = {f->units, 2},
		.recording = {.config = &f->sources,
			      .timed = true,
			      .timebase = {.zero = 1000, .mult = 40},
			      .sideband = {.items = f->records, .count = 4}},
	};
}

/* For a fragment of the first unit, which came with this AUX record. */
static struct fragment_time resolve(const struct fixture *f, const struct etm_clock *clock,
				    uint32_t record, struct bytes trace)
{
	struct etm_fragment fragment = {.source = &f->units[0],
					.bytes = trace,
					.pager = pager_new(),
					.record = record,
					.record_ns = f->records[record].time};

	CHECK(fragment.pager);
	struct fragment_time time = etm_clock_resolve(clock, &fragment);
	pager_free(fragment.pager);
	return time;
}

static bool has_stamps(enum etm_protocol protocol, uint32_t config)
{
	return etm_source_has_stamps(&(struct etm_source){.protocol = protocol, .config = config});
}

TEST(each_protocol_has_its_own_bit_for_timestamps)
{
	CHECK(has_stamps(ETM_ETE, TIMESTAMPS));
	CHECK(has_stamps(ETM_PTM, OLDER_TIMESTAMPS));
	CHECK(!has_stamps(ETM_V4, OLDER_TIMESTAMPS));
	CHECK(!has_stamps(ETM_V3, TIMESTAMPS));
}

TEST(timestamps_convert_if_every_unit_has_the_virtual_counter_or_the_user_says_so)
{
	struct fixture f;

	set_up(&f, PHYSICAL);
	CHECK(!etm_clock_for(&f.recording, false).converts);
	CHECK(etm_clock_for(&f.recording, true).converts);
	set_up(&f, VIRTUAL);
	CHECK(etm_clock_for(&f.recording, false).converts);

	f.recording.timed = false;
	CHECK(!etm_clock_for(&f.recording, false).converts);
	struct etm_clock clock = etm_clock_for(&f.recording, true);
	CHECK_EQUAL(resolve(&f, &clock, 1, STAMP_AT_100).start.ns, 100);
}

TEST(a_fragment_begins_at_its_first_timestamp)
{
	struct fixture f;

	set_up(&f, VIRTUAL);
	struct etm_clock clock = etm_clock_for(&f.recording, false);
	struct fragment_time time = resolve(&f, &clock, 1, STAMP_AT_100);
	CHECK_EQUAL(time.source, TIME_FROM_STAMPS);
	CHECK_EQUAL(time.start.ns, 5000);
	CHECK_EQUAL(time.start.order, 5000);
	CHECK_EQUAL(etm_clock_at(&clock, &time, 101).ns, 5040);
	CHECK_EQUAL(etm_clock_record_order(&clock, 3), 9000);
}

TEST(without_a_running_counter_it_has_the_time_of_its_record)
{
	struct fixture f;

	set_up(&f, VIRTUAL);
	struct etm_clock clock = etm_clock_for(&f.recording, false);
	struct fragment_time time = resolve(&f, &clock, 1, NO_STAMP);
	CHECK_EQUAL(time.source, TIME_FROM_RECORD);
	CHECK_EQUAL(time.start.ns, 7000);
	CHECK_EQUAL(time.start.order, 7000);
	CHECK_EQUAL(resolve(&f, &clock, 1, STAMP_AT_0).source, TIME_FROM_RECORD);

	f.records[0].time = 0;
	CHECK_EQUAL(resolve(&f, &clock, 0, NO_STAMP).source, TIME_FROM_NOWHERE);
}

TEST(timestamps_of_another_counter_give_no_time_but_stay_between_the_records)
{
	struct fixture f;

	set_up(&f, PHYSICAL);
	struct etm_clock clock = etm_clock_for(&f.recording, false);
	struct fragment_time time = resolve(&f, &clock, 3, STAMP_AT_100);
	CHECK_EQUAL(time.source, TIME_FROM_RECORD_AND_STAMPS);
	CHECK_EQUAL(etm_clock_at(&clock, &time, 200).ns, 9000);
	CHECK(time.start.order >= etm_clock_record_order(&clock, 2));
	CHECK(etm_clock_at(&clock, &time, UINT64_MAX).order < etm_clock_record_order(&clock, 3));
}

TEST(they_decide_the_order_of_fragments_whose_records_have_one_time)
{
	struct fixture f;

	set_up(&f, PHYSICAL);
	struct etm_clock clock = etm_clock_for(&f.recording, false);
	struct fragment_time first = resolve(&f, &clock, 1, STAMP_AT_100);
	struct fragment_time second = resolve(&f, &clock, 2, STAMP_AT_100);
	CHECK(etm_clock_at(&clock, &first, 101).order < etm_clock_at(&clock, &second, 102).order);
	CHECK(etm_clock_at(&clock, &second, 102).order < etm_clock_at(&clock, &first, 103).order);
}
