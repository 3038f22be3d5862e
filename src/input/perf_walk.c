#include "input/perf_walk.h"

static uint64_t payload_size(const struct file_record *record)
{
	struct reader body = perf_record_body(record->bytes);
	if (record->type == TOOL_RECORD_AUXTRACE)
		return read_u64(&body);
	if (record->type == TOOL_RECORD_TRACING_DATA)
		return ((uint64_t)read_u32(&body) + 7) & ~(uint64_t)7;
	return 0;
}

/* Leaves `record->bytes` empty unless the record itself is whole. Its payload need not be. */
static enum walk_end split_record(struct bytes bytes, size_t position, struct file_record *record)
{
	*record = (struct file_record){.offset = position};
	size_t left = bytes.size - position;
	if (left < PERF_RECORD_HEADER_SIZE)
		return WALK_CUT;

	struct bytes whole = perf_record_at(bytes.data + position);
	if (whole.size < PERF_RECORD_HEADER_SIZE)
		return WALK_DAMAGED;
	if (whole.size > left)
		return WALK_CUT;
	record->type = (uint32_t)load_le(whole.data, 4);
	record->bytes = whole;

	uint64_t wanted = payload_size(record);
	record->payload = (struct bytes){whole.data + whole.size, MIN(wanted, left - whole.size)};
	return record->payload.size == wanted ? WALK_WHOLE : WALK_CUT;
}

/* A record can straddle compressed records, and then waits for the one that completes it. */
static bool next_unpacked(struct perf_walk *walk, struct file_record *record)
{
	const struct perf_part *part = walk->part;
	size_t count = MIN(walk->compressed_seen, part->unpacked_ends.count);
	if (!count)
		return false;

	struct bytes ready = {part->unpacked.data, part->unpacked_ends.items[count - 1]};
	if (split_record(ready, walk->unpacked_position, record) != WALK_WHOLE)
		return false;
	record->unpacked = true;
	walk->unpacked_position += record->bytes.size + record->payload.size;
	return true;
}

bool perf_walk_next(struct perf_walk *walk, struct file_record *record)
{
	if (next_unpacked(walk, record))
		return true;

	const struct perf_part *part = walk->part;
	if (walk->end != WALK_WHOLE || walk->position == part->records.size)
		return false;

	walk->end = split_record(part->records, walk->position, record);
	record->offset += part->offset;
	walk->end_offset = record->offset;
	walk->position += record->bytes.size + record->payload.size;
	walk->compressed_seen += is_compressed_record(record);
	return record->bytes.size > 0;
}
