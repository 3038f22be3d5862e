/* A place in a stream of packets. It is a plain value, so a copy can look ahead. */
#pragma once

#include "protocol/pt/packet.h"
#include "protocol/pt/segment.h"

struct pt_cursor {
	const uint8_t *next, *end;
	const struct pt_segment *segment, *last_segment;
	/* The state of pt_parse_packet(). */
	uint8_t item_size;
};

/* There is at least one segment. */
void pt_cursor_init(struct pt_cursor *cursor, const pt_segments_t *segments);

/* Reads the next packet but for padding. False at the end of the segment. */
bool pt_cursor_read(struct pt_cursor *cursor, struct pt_packet *packet);

/* Moves past any padding. False if that reaches the end of the segment. */
bool pt_cursor_skip_padding(struct pt_cursor *cursor);

/* Moves to the next PSB, or to the end of the segment and returns false. */
bool pt_cursor_seek_psb(struct pt_cursor *cursor);

void pt_cursor_place(struct pt_cursor *cursor, const struct pt_segment *segment,
		     const uint8_t *next);

/* Moves to the start of the next segment. False if there is none. */
bool pt_cursor_next_segment(struct pt_cursor *cursor);

/* Of the next byte. */
static inline uint64_t pt_cursor_stream_offset(const struct pt_cursor *cursor)
{
	return cursor->segment->stream_offset + (cursor->next - cursor->segment->bytes.data);
}

static inline uint64_t pt_cursor_file_offset(const struct pt_cursor *cursor)
{
	const struct trace_buffer *buffer = cursor->segment->buffer;
	return buffer->file_offset + (cursor->next - buffer->bytes.data);
}
