#include "protocol/coresight/seek.h"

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
