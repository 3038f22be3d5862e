#include "protocol/coresight/cursor.h"

void etm_cursor_start(struct etm_cursor *cursor, const struct etm_fragment *fragment)
{
	cursor->unframer = unframer_of(fragment);
	cursor->parser = etm_parser_for(fragment->source);
	cursor->next = cursor->end = cursor->carried = cursor->source_start = 0;
	cursor->drained = cursor->aligned = false;
	cursor->last_stamp = cursor->next_sync_place = 0;
}

static struct bytes unread(const struct etm_cursor *cursor)
{
	return (struct bytes){cursor->window + cursor->next, cursor->end - cursor->next};
}

static size_t next_boundary(const struct etm_cursor *cursor)
{
	return (cursor->unframer.position / ETM_STRIDE + 1) * ETM_STRIDE;
}

static size_t unframe_stride(struct etm_cursor *cursor, size_t start)
{
	const struct etm_fragment *whole = cursor->unframer.fragment;
	struct etm_fragment part = *whole;

	if (whole->framing == FRAMING_NONE || whole->framing == FRAMING_MEMORY)
		part.bytes.size = MIN(whole->bytes.size, next_boundary(cursor));
	cursor->unframer.fragment = &part;
	size_t size = unframe(&cursor->unframer, cursor->window + start, ETM_WINDOW_SIZE - start);
	cursor->unframer.fragment = whole;
	return size;
}

/* Makes sure that the window holds a whole packet, or all that is left. */
static void top_up(struct etm_cursor *cursor)
{
	while (unlikely(cursor->end - cursor->next < ETM_MAX_PACKET_SIZE) && !cursor->drained) {
		struct bytes rest = unread(cursor);
		size_t boundary = next_boundary(cursor);
		memmove(cursor->window, rest.data, rest.size);
		cursor->carried = rest.size;
		cursor->source_start = cursor->unframer.position;

		size_t more = unframe_stride(cursor, rest.size);
		cursor->next = 0;
		cursor->end = rest.size + more;
		cursor->drained = !more && cursor->unframer.position < boundary;
	}
}

static bool align(struct etm_cursor *cursor)
{
	for (;;) {
		top_up(cursor);
		const uint8_t *async = etm_find_async(unread(cursor));
		if (async) {
			cursor->next = async - cursor->window;
			return cursor->aligned = true;
		}
		if (cursor->drained)
			return false;
		cursor->next = cursor->end - (ETM_ASYNC_SIZE - 1);
	}
}

static bool is_padding(struct bytes bytes)
{
	static const uint8_t zeros[ETM_ASYNC_SIZE];
	return bytes.size >= sizeof(zeros) && !memcmp(bytes.data, zeros, sizeof(zeros));
}

bool etm_cursor_read(struct etm_cursor *cursor, struct etm_packet *packet)
{
	top_up(cursor);
	if (cursor->next == cursor->end)
		return false;
	if (unlikely(!cursor->window[cursor->next] && is_padding(unread(cursor))))
		cursor->aligned = false;
	if (unlikely(!cursor->aligned) && !align(cursor))
		return false;

	*packet = etm_parse_packet(&cursor->parser, unread(cursor));
	cursor->next += packet->size;
	cursor->aligned = packet->type != ETM_BAD;
	/* The hardware stops wherever the buffer is full. */
	return packet->type != ETM_CUT;
}

/*
 * The bytes carried over depend on where the cursor began, so the result must not depend on them.
 */
uint64_t etm_cursor_file_offset(const struct etm_cursor *cursor)
{
	uint64_t base = cursor->unframer.fragment->file_offset, start = cursor->source_start;
	if (cursor->next <= cursor->carried)
		return base + start - MIN(cursor->carried - cursor->next, start);

	uint64_t span = cursor->unframer.position - start;
	return base + start +
	       span * (cursor->next - cursor->carried) / (cursor->end - cursor->carried);
}

/* Not an offset, but it rises with each packet. */
static uint64_t place_of(const struct etm_cursor *cursor)
{
	return (uint64_t)cursor->unframer.position * ETM_WINDOW_SIZE - unread(cursor).size;
}

/* The first timestamp after the next sync of this fragment, or 0. */
static uint64_t stamp_after_sync(struct etm_cursor *ahead)
{
	/* Fewer bytes may not be the whole value. */
	const unsigned least_size = 6;
	struct etm_packet packet;

	ahead->aligned = false;
	ahead->parser.timestamp = 0;
	while (etm_cursor_read(ahead, &packet))
		if (packet.type == ETM_TIMESTAMP)
			return packet.size >= least_size ? packet.value : 0;
	return 0;
}

static void look_ahead(struct etm_cursor *cursor)
{
	struct etm_cursor ahead = *cursor;

	cursor->next_sync_stamp = stamp_after_sync(&ahead);
	cursor->next_sync_place = place_of(&ahead);
}

/* With nothing to follow on from, it takes a second sync to tell which of two stamps is false. */
static bool is_confirmed(const struct etm_cursor *cursor, uint64_t stamp)
{
	struct etm_cursor ahead = *cursor;

	stamp_after_sync(&ahead);
	return stamp_after_sync(&ahead) >= stamp;
}

static bool is_refuted(struct etm_cursor *cursor, uint64_t stamp)
{
	if (place_of(cursor) >= cursor->next_sync_place)
		look_ahead(cursor);
	if (!cursor->next_sync_stamp || cursor->next_sync_stamp < cursor->last_stamp ||
	    cursor->next_sync_stamp >= stamp)
		return false;
	return cursor->last_stamp || !is_confirmed(cursor, stamp);
}

bool etm_cursor_vet_stamp(struct etm_cursor *cursor, struct etm_packet *packet)
{
	bool is_damaged = packet->value > cursor->last_stamp + ETM_STAMP_LEAP &&
			  is_refuted(cursor, packet->value);

	if (is_damaged) {
		packet->value = cursor->last_stamp ? cursor->last_stamp : cursor->next_sync_stamp;
		/* Later stamps give only their low bits. */
		cursor->parser.timestamp = packet->value;
	}
	cursor->last_stamp = MAX(cursor->last_stamp, packet->value);
	return !is_damaged;
}
