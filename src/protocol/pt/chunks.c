#include "protocol/pt/chunks.h"

#include "base/digest.h"

enum {
	/* The least distance between PSBs. */
	FIRST_LOOK_BACK = 2048,
	/* A PSB and its status must lie before the offset, or they would be the seam themselves. */
	STATUS_ROOM = 128,
};

static const struct pt_segment *segment_at(const pt_segments_t *segments, uint64_t offset)
{
	size_t low = 0, high = segments->count;

	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;
		if (segments->items[middle].stream_offset <= offset)
			low = middle;
		else
			high = middle;
	}
	return &segments->items[low];
}

/* Among the segment's first `size` bytes, or NULL. */
static const uint8_t *late_psb(const struct pt_segment *segment, size_t size)
{
	for (size_t distance = FIRST_LOOK_BACK;; distance *= 2) {
		size_t start = size - MIN(distance, size);
		const uint8_t *psb = pager_search(
			segment->pager, (struct bytes){segment->bytes.data + start, size - start},
			pt_find_psb);
		if (psb || !start)
			return psb;
	}
}

void pt_start_before(struct pt_walker *walker, const pt_segments_t *segments, uint64_t offset)
{
	offset -= MIN(offset, STATUS_ROOM);
	for (const struct pt_segment *segment = segment_at(segments, offset);
	     segment >= segments->items + !offset; segment--) {
		const uint8_t *psb = late_psb(
			segment, MIN(offset - segment->stream_offset, segment->bytes.size));
		if (psb)
			pt_cursor_place(&walker->cursor, segment, psb);
		if (psb || segment == segments->items)
			return;
	}
}

static uint64_t pack_mode(const struct pt_mode *mode)
{
	return mode->isa << 3 | mode->interrupts_on << 2 | mode->in_guest << 1 |
	       mode->in_transaction;
}

static void sign_clock(const struct pt_clock *clock, struct signature *signature)
{
	const struct pt_crystal *crystal = &clock->crystal;
	uint64_t rate = 0;

	if (clock->calibrated)
		memcpy(&rate, &clock->ticks_a_cycle, sizeof(rate));
	SIGN(signature, clock->now, clock->last_tsc, clock->has_seen_cyc, clock->cycle_base,
	     clock->cycles, clock->calibrated, rate, clock->bus_ratio);
	if (crystal->aligned)
		SIGN(signature, crystal->partial, crystal->last_mtc, crystal->origin,
		     crystal->ticks);
}

/* They outlast a PSB, and two walkers that can keep no more have one count but other values. */
static uint64_t digest_details(const struct pt_events *events)
{
	uint64_t digest = events->detail_count;

	for (size_t i = 0; i < events->detail_count; i++)
		digest = digest_number(digest_number(digest, events->details[i].type),
				       events->details[i].value);
	return digest;
}

/* The return stack and the TNT are empty here, and instruction counts matter only as distances. */
void pt_sign(const struct pt_walker *walker, struct signature *signature)
{
	const struct pt_timing *timing = &walker->timing;
	uint64_t instructions = flow_instructions(&walker->flow);

	SIGN(signature, walker->state, walker->last_ip, walker->enabled, walker->overflowed,
	     walker->after_cyc, walker->cursor.item_size, pack_mode(&walker->mode),
	     pack_mode(&walker->next_mode));
	SIGN(signature, walker->events.kinds, digest_details(&walker->events),
	     walker->events.payloads[EVENT_PSB], walker->in_pebs_record, walker->reported_bus_ratio,
	     walker->reported_mode_flags, walker->last_flags);
	SIGN(signature, timing->is_stale, timing->reported, timing->moment, timing->next_record);
	SIGN(signature, walker->switching.state, walker->switching.holds,
	     walker->switching.held_tid);
	if (walker->setup->timed)
		SIGN(signature, instructions - timing->read_at, instructions - timing->reported_at);
	sign_clock(&walker->clock, signature);
}
