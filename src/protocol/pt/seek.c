#include "protocol/pt/seek.h"

#include "protocol/pt/clock.h"

/* Clock calibration crosses a PSB, and fades within the interval after it. */
enum {
	WARM_UP_INTERVALS = 1
};

struct sync_point {
	const struct pt_segment *segment;
	/* NULL if there is none, or if it has no time that we can use. */
	const uint8_t *psb;
	uint64_t ns;
};

static struct sync_point sync_point_from(const struct pt_segment *segment, size_t offset,
					 const struct timebase *timebase)
{
	struct bytes rest = {segment->bytes.data + offset, segment->bytes.size - offset};
	const uint8_t *psb = pager_search(segment->pager, rest, pt_find_psb);
	uint64_t tsc;

	if (!psb || !pt_read_stamp((struct bytes){psb, rest.size - (psb - rest.data)}, &tsc))
		return (struct sync_point){0};
	return (struct sync_point){
		segment, psb, timebase_ns(timebase, pt_widen_tsc(tsc, segment->buffer->reference))};
}

static bool is_before(struct sync_point point, uint64_t ns)
{
	return point.psb && point.ns < ns;
}

/* A segment can be too short to have a PSB, and then goes with the next that has one. */
static struct sync_point first_sync_point(const struct pt_segment *segment,
					  const struct pt_segment *end,
					  const struct timebase *timebase)
{
	struct sync_point point = {0};

	while (segment < end && !point.psb)
		point = sync_point_from(segment++, 0, timebase);
	return point;
}

static struct sync_point last_before(const struct pt_cursor *cursor,
				     const struct timebase *timebase, uint64_t ns)
{
	struct sync_point found = {0};

	for (const struct pt_segment *low = cursor->segment, *high = cursor->last_segment + 1;
	     low < high;) {
		const struct pt_segment *middle = low + (high - low) / 2;
		struct sync_point point = first_sync_point(middle, high, timebase);
		if (is_before(point, ns)) {
			found = point;
			low = point.segment + 1;
		} else {
			high = middle;
		}
	}
	for (size_t low = 0, high = found.psb ? found.segment->bytes.size : 0; low < high;) {
		size_t middle = low + (high - low) / 2;
		struct sync_point point = sync_point_from(found.segment, middle, timebase);
		if (is_before(point, ns)) {
			found = point;
			low = point.psb - point.segment->bytes.data + PT_PSB_SIZE;
		} else {
			high = middle;
		}
	}
	return found;
}

bool pt_seek(struct pt_cursor *cursor, const struct timebase *timebase, uint64_t ns)
{
	struct sync_point point = last_before(cursor, timebase, ns);

	for (unsigned i = 0; point.psb && i < WARM_UP_INTERVALS; i++)
		point = last_before(cursor, timebase, point.ns);
	if (!point.psb || (point.segment == cursor->segment && point.psb <= cursor->next))
		return false;

	pt_cursor_place(cursor, point.segment, point.psb);
	return true;
}
