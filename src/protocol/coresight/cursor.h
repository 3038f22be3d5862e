/*
 * Reads the packets of one fragment in turn, with etm_cursor_read(). A packet can span frames, so
 * the cursor first copies its source's bytes out of the frames, a window at a time.
 */
#pragma once

#include "protocol/coresight/frames.h"
#include "protocol/coresight/packet.h"

enum {
	/* Bytes are unframed up to a multiple of this, so all cursors have like windows. */
	ETM_STRIDE = TUNED(4096, 128),
	ETM_WINDOW_SIZE = ETM_STRIDE + 256,
	/* A timestamp that is further than this ahead of the last one may be damaged. */
	ETM_STAMP_LEAP = 1 << 14,
};

struct etm_cursor {
	struct unframer unframer;
	struct etm_parser parser;
	/* The unread part of the window. They are indexes, so that a copy can look ahead. */
	uint32_t next, end;
	/* The window has so many bytes from the last one, and the rest from this position on. */
	uint32_t carried;
	size_t source_start;
	bool drained;
	/* An A-sync has told where packets begin. */
	bool aligned;
	uint8_t window[ETM_WINDOW_SIZE];
	/* The last believed timestamp; the one after the next sync, or 0; and where that one is. */
	uint64_t last_stamp, next_sync_stamp, next_sync_place;
};

void etm_cursor_start(struct etm_cursor *cursor, const struct etm_fragment *fragment);

/* False at the end of the fragment. After a bad packet, the next one is an A-sync. */
bool etm_cursor_read(struct etm_cursor *cursor, struct etm_packet *packet);

/* Exact for unframed bytes, and otherwise to within a few frames. */
uint64_t etm_cursor_file_offset(const struct etm_cursor *cursor);

/*
 * Time never goes back, so a damaged timestamp that lies far ahead would stop it. This takes one
 * that was just read, and replaces it if it is later than the one after the next sync. It
 * then returns false.
 */
bool etm_cursor_vet_stamp(struct etm_cursor *cursor, struct etm_packet *packet);
