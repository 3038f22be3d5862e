#include "protocol/coresight/sync.h"

#include "protocol/coresight/cursor.h"

enum {
	/* An A-sync of ETMv3 and PTM has at least so many before its 0x80. */
	LEGACY_SYNC_ZEROS = 5
};

static bool is_fill(uint8_t byte)
{
	/* Zeros and the end of an A-sync, the null id, a frame sync, and Ignore and Event packets.
	 */
	return byte == 0x00 || byte == 0x80 || byte == 0x01 || byte == 0xff || byte >> 4 == 0x7;
}

bool etm_is_padding(struct pager *pager, struct bytes bytes)
{
	for (struct reader rest = reader_of(bytes); rest.left;) {
		struct bytes stride = pager_stride(pager, (struct bytes){rest.next, rest.left});
		for (size_t i = 0; i < stride.size; i++)
			if (!is_fill(stride.data[i]))
				return false;
		read_bytes(&rest, stride.size);
	}
	return true;
}

static bool has_trace_info(const struct etm_fragment *fragment)
{
	struct etm_cursor cursor;
	struct etm_packet packet;

	etm_cursor_start(&cursor, fragment);
	while (etm_cursor_read(&cursor, &packet))
		if (packet.type == ETM_TRACE_INFO)
			return true;
	return false;
}

bool etm_never_synchronizes(const struct etm_fragment *fragment)
{
	bool is_legacy = fragment->source->protocol < ETM_V4, has_trace = false;
	if (!is_legacy && has_trace_info(fragment))
		return false;

	struct unframer unframer = unframer_of(fragment);
	uint8_t bytes[1024];
	size_t zeros = 0;
	for (size_t size; (size = unframe(&unframer, bytes, sizeof(bytes)));) {
		for (size_t i = 0; i < size; i++) {
			if (is_legacy && bytes[i] == 0x80 && zeros >= LEGACY_SYNC_ZEROS)
				return false;
			zeros = bytes[i] ? 0 : zeros + 1;
			has_trace = has_trace || !is_fill(bytes[i]);
		}
	}
	return has_trace;
}
