#include "protocol/coresight/clock.h"

#include "protocol/coresight/cursor.h"

enum {
	ETM4_CONFIG_TIMESTAMPS = 1 << 11,
	ETM3_CONFIG_TIMESTAMPS = 1 << 28,
	/* A trace unit gives a timestamp soon after each sync, so a longer search is in vain. */
	MAX_PACKETS_TO_STAMP = 1 << 16,
};

bool etm_source_has_stamps(const struct etm_source *source)
{
	return source->config &
	       (source->protocol >= ETM_V4 ? ETM4_CONFIG_TIMESTAMPS : ETM3_CONFIG_TIMESTAMPS);
}

static bool has_virtual_time(const struct recording *recording)
{
	vector_for_each(source, etm_sources_of(recording))
		if (source->timestamp_source != ETM_TIMESTAMPS_VIRTUAL)
			return false;
	return recording->timed;
}

struct etm_clock etm_clock_for(const struct recording *recording, bool trust_stamps)
{
	return (struct etm_clock){
		.recording = recording,
		.converts = trust_stamps || has_virtual_time(recording),
		.timebase = recording->timed ? recording->timebase : TIMEBASE_NS,
		.stamp_bits = __builtin_clzll(recording->sideband.count + 2),
	};
}

uint64_t etm_first_stamp(struct unframer place)
{
	struct etm_cursor cursor;
	struct etm_packet packet;

	etm_cursor_start(&cursor, place.fragment);
	cursor.unframer = place;
	for (unsigned i = 0; i < MAX_PACKETS_TO_STAMP && etm_cursor_read(&cursor, &packet); i++)
		if (packet.type == ETM_TIMESTAMP) {
			etm_cursor_vet_stamp(&cursor, &packet);
			return packet.value;
		}
	return 0;
}

/* Records with one time share a place, so that timestamps decide among their fragments. */
static uint64_t place_of(const struct etm_clock *clock, const struct etm_fragment *fragment)
{
	const struct sideband_entry *records = clock->recording->sideband.items;
	moment_t place = fragment->record;

	while (fragment->record_ns && place && records[place - 1].time == fragment->record_ns)
		place--;
	return (uint64_t)place << clock->stamp_bits;
}

struct fragment_time etm_clock_resolve(const struct etm_clock *clock,
				       const struct etm_fragment *fragment)
{
	bool asked = etm_source_has_stamps(fragment->source);
	/* Only OpenCSD can read the older protocols, so their zeros are sorted out as they come. */
	bool can_look = fragment->source->protocol >= ETM_V4;
	uint64_t stamp = asked && can_look ? etm_first_stamp(unframer_of(fragment)) : 0;
	struct fragment_time time = {.has_stamps = stamp || (asked && !can_look)};

	if (clock->converts && time.has_stamps) {
		time.source = TIME_FROM_STAMPS;
		time.start = stamp ? etm_clock_at(clock, &time, stamp) : time.start;
		return time;
	}
	if (fragment->record_ns)
		time.source = time.has_stamps ? TIME_FROM_RECORD_AND_STAMPS : TIME_FROM_RECORD;
	time.start.ns = fragment->record_ns;
	time.start.order = clock->converts ? fragment->record_ns : place_of(clock, fragment);
	return time;
}

struct trace_time etm_clock_at(const struct etm_clock *clock, const struct fragment_time *fragment,
			       uint64_t stamp)
{
	if (clock->converts) {
		uint64_t ns = timebase_ns(&clock->timebase, stamp);
		return (struct trace_time){ns, ns};
	}
	uint64_t mask = (UINT64_C(1) << clock->stamp_bits) - 1;
	return (struct trace_time){fragment->start.order | (stamp & mask), fragment->start.ns};
}

uint64_t etm_clock_record_order(const struct etm_clock *clock, moment_t record)
{
	if (clock->converts)
		return clock->recording->sideband.items[record].time;
	return (uint64_t)(record + 1) << clock->stamp_bits;
}
