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

/* The first timestamp after the next sync, in ETMv4 or ETE. 0 if there is none. */
static uint64_t etm_first_stamp(struct unframer place)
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

uint64_t etm_clock_record_order(const struct etm_clock *clock, moment_t record)
{
	if (clock->converts)
		return clock->recording->sideband.items[record].time;
	return (uint64_t)(record + 1) << clock->stamp_bits;
}

enum {
	/* The bisection stops at about the distance between two syncs. */
	FINEST_STEP = 2048,
	/* perf's guess at the time carries over a sync, and fades by the next. */
	WARM_UP_SYNCS = 1,
};

struct stamped_place {
	struct unframer place;
	/* Of the first timestamp after its next sync. 0 if it has none that converts. */
	uint64_t ns;
};

static struct stamped_place stamp_place(const struct etm_clock *clock, struct unframer place)
{
	uint64_t stamp = place.fragment->source->protocol >= ETM_V4 ? etm_first_stamp(place) : 0;
	return (struct stamped_place){place, stamp ? timebase_ns(&clock->timebase, stamp) : 0};
}

static struct stamped_place last_fragment_before(const struct etm_clock *clock,
						 const struct etm_fragment *low,
						 const struct etm_fragment *high, uint64_t ns)
{
	struct stamped_place found = {0};

	while (low < high) {
		const struct etm_fragment *middle = low + (high - low) / 2;
		struct stamped_place start = stamp_place(clock, unframer_of(middle));
		if (start.ns && start.ns < ns) {
			found = start;
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	return found;
}

static struct stamped_place last_place_before(const struct etm_clock *clock,
					      const struct etm_fragment *first,
					      const struct etm_fragment *end, uint64_t ns)
{
	struct stamped_place found = last_fragment_before(clock, first, end, ns);
	size_t high = found.ns ? found.place.fragment->bytes.size : 0;

	while (high - found.place.position > FINEST_STEP) {
		struct unframer middle = found.place;
		if (!unframer_skip_to(&middle, middle.position + (high - middle.position) / 2))
			break;

		struct stamped_place probe = stamp_place(clock, middle);
		if (probe.ns >= found.ns && probe.ns < ns)
			found = probe;
		else
			high = middle.position;
	}
	return found;
}

/* All that is in a fragment happened before its AUX record. */
static const struct etm_fragment *skip_by_records(const struct etm_fragment *fragment,
						  const struct etm_fragment *end,
						  const struct etm_clock *clock, uint64_t ns)
{
	while (fragment + 1 < end && fragment->record_ns && fragment->record_ns < ns &&
	       etm_clock_resolve(clock, fragment).source != TIME_FROM_STAMPS)
		fragment++;
	return fragment;
}

bool etm_seek(struct unframer *place, const struct etm_fragment *end, const struct etm_clock *clock,
	      uint64_t ns)
{
	struct unframer target = unframer_of(skip_by_records(place->fragment, end, clock, ns));
	struct stamped_place found = {.ns = clock->converts ? ns : 0};

	for (unsigned i = 0; found.ns && i <= WARM_UP_SYNCS; i++)
		found = last_place_before(clock, target.fragment, end, found.ns);
	if (found.ns)
		target = found.place;
	if (target.fragment == place->fragment && target.position <= place->position)
		return false;
	*place = target;
	return true;
}
