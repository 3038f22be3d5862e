#include "protocol/pt/cursor.h"

static void enter(struct pt_cursor *cursor, const struct pt_segment *segment)
{
	cursor->segment = segment;
	cursor->next = segment->bytes.data;
	cursor->end = segment->bytes.data + segment->bytes.size;
}

static struct bytes rest(const struct pt_cursor *cursor)
{
	return (struct bytes){cursor->next, cursor->end - cursor->next};
}

void pt_cursor_init(struct pt_cursor *cursor, const pt_segments_t *segments)
{
	*cursor = (struct pt_cursor){.last_segment = vector_last(segments)};
	enter(cursor, segments->items);
}

void pt_cursor_place(struct pt_cursor *cursor, const struct pt_segment *segment,
		     const uint8_t *next)
{
	enter(cursor, segment);
	cursor->next = next;
}

bool pt_cursor_next_segment(struct pt_cursor *cursor)
{
	if (cursor->segment == cursor->last_segment)
		return false;
	enter(cursor, cursor->segment + 1);
	return true;
}

static bool is_continued(const struct pt_cursor *cursor)
{
	return cursor->segment != cursor->last_segment && cursor->segment[1].continues;
}

/* Completes a cut packet from the next segment, if that continues this one. */
static void read_across(struct pt_cursor *cursor, struct pt_packet *packet)
{
	const struct pt_segment *following = cursor->segment + 1;
	struct bytes head = rest(cursor);

	cursor->next = cursor->end;
	/* After lost data the stream starts afresh with a PSB, which is no packet's tail. */
	if (!is_continued(cursor) ||
	    pt_find_psb(
		    (struct bytes){following->bytes.data, MIN(following->bytes.size, PT_PSB_SIZE)}))
		return;

	uint8_t joined[PT_MAX_PACKET_SIZE];
	size_t more = MIN(sizeof(joined) - head.size, following->bytes.size);
	memcpy(joined, head.data, head.size);
	memcpy(joined + head.size, following->bytes.data, more);

	*packet = pt_parse_packet((struct bytes){joined, head.size + more}, &cursor->item_size);
	if (packet->size > head.size) {
		enter(cursor, following);
		cursor->next += packet->size - head.size;
	}
}

static const uint8_t *find_nonzero(struct bytes bytes)
{
	size_t at = 0;

	for (uint64_t word; bytes.size - at >= sizeof(word); at += sizeof(word))
		if ((word = load_le(bytes.data + at, sizeof(word))))
			return bytes.data + at + __builtin_ctzll(word) / 8;
	while (at < bytes.size && !bytes.data[at])
		at++;
	return at < bytes.size ? bytes.data + at : NULL;
}

bool pt_cursor_skip_padding(struct pt_cursor *cursor)
{
	enum {
		/* Between packets. Longer padding fills a buffer, and can be huge. */
		SHORT_PADDING = 32
	};
	struct bytes near = {cursor->next, MIN(cursor->end - cursor->next, SHORT_PADDING)};
	const uint8_t *packet = find_nonzero(near);

	if (!packet)
		packet = pager_search(cursor->segment->pager, rest(cursor), find_nonzero);
	cursor->next = packet ? packet : cursor->end;
	return packet;
}

bool pt_cursor_read(struct pt_cursor *cursor, struct pt_packet *packet)
{
	pager_note(cursor->segment->pager, cursor->next);
	if (cursor->next < cursor->end && !*cursor->next)
		pt_cursor_skip_padding(cursor);
	if (cursor->next == cursor->end)
		return false;

	*packet = pt_parse_packet(rest(cursor), &cursor->item_size);
	if (unlikely(packet->type <= PT_CUT) && !is_continued(cursor) &&
	    pt_is_cut_psb(rest(cursor))) {
		/* All that came before a PSB has been written, so the stream has lost nothing. */
		cursor->next = cursor->end;
		return false;
	}
	if (unlikely(packet->type == PT_CUT))
		read_across(cursor, packet);
	else
		cursor->next += packet->size;
	return true;
}

bool pt_cursor_seek_psb(struct pt_cursor *cursor)
{
	const uint8_t *psb = pager_search(cursor->segment->pager, rest(cursor), pt_find_psb);

	cursor->next = psb ? psb : cursor->end;
	cursor->item_size = 0;
	return psb;
}
