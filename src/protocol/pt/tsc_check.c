#include "protocol/pt/tsc_check.h"

#include "protocol/pt/clock.h"

/* Moves past the next PSB of this unbroken stretch, and returns its time, or 0. */
static uint64_t next_stamp(struct pt_cursor *ahead, uint64_t near)
{
	while (!pt_cursor_seek_psb(ahead))
		if (ahead->segment == ahead->last_segment || !ahead->segment[1].continues ||
		    !pt_cursor_next_segment(ahead))
			return 0;

	uint64_t tsc;
	bool found = pt_read_stamp((struct bytes){ahead->next, ahead->end - ahead->next}, &tsc);
	ahead->next += MIN(PT_PSB_SIZE, ahead->end - ahead->next);
	return found ? pt_widen_tsc(tsc, near ? near : ahead->segment->buffer->reference) : 0;
}

/* A guest's counter has an offset, and perf takes it as it is. Its PIP follows a PSB's TSC. */
static bool is_in_guest(struct pt_cursor ahead)
{
	const unsigned most_in_status = 8;
	struct pt_packet packet;

	for (unsigned i = 0; i < most_in_status && pt_cursor_read(&ahead, &packet); i++)
		if (packet.type == PT_PIP)
			return packet.payload & PT_PIP_NON_ROOT;
	return false;
}

/* With nothing to follow on from, it takes a second PSB to tell which of two readings is false. */
static bool is_confirmed(struct pt_cursor ahead, uint64_t leap)
{
	next_stamp(&ahead, 0);
	return next_stamp(&ahead, 0) >= leap;
}

uint64_t pt_tsc_check_refute(struct pt_tsc_check *tsc_check, const struct pt_cursor *cursor,
			     uint64_t now, uint64_t leap)
{
	if (pt_cursor_stream_offset(cursor) >= tsc_check->until) {
		struct pt_cursor ahead = *cursor;
		tsc_check->tsc = next_stamp(&ahead, now);
		tsc_check->until = pt_cursor_stream_offset(&ahead);
	}
	if (!tsc_check->tsc || tsc_check->tsc < now || tsc_check->tsc >= leap ||
	    is_in_guest(*cursor))
		return 0;
	return now || !is_confirmed(*cursor, leap) ? tsc_check->tsc : 0;
}
