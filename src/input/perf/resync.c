#include "input/perf/resync.h"

enum {
	/* Padded trace can look like one header, but not like so many that lead to each other. */
	CONVINCING_RUN = 4,
	LAST_FUTURE_TYPE = 255,
	/* A path and a few words. Only samples and call chains are larger. */
	MAX_SIDEBAND_SIZE = 8192,

	AUXTRACE_RESERVED_AT = 44,
};

bool perf_could_be_record(struct bytes records, size_t position)
{
	if (records.size - position < PERF_RECORD_HEADER_SIZE)
		return true;
	uint64_t type = load_le(records.data + position, 4);
	return type && type <= LAST_FUTURE_TYPE &&
	       perf_record_at(records.data + position).size >= PERF_RECORD_HEADER_SIZE;
}

/* 0 unless the body, which must be whole, is like that of an AUXTRACE record. */
static uint64_t announced_trace(const uint8_t *record)
{
	uint64_t size = load_le(record + PERF_RECORD_HEADER_SIZE, 8);
	return size % 8 || size >> 40 || load_le(record + AUXTRACE_RESERVED_AT, 4) ? 0 : size;
}

bool perf_fits_auxtrace(struct bytes records, size_t start, size_t end)
{
	return end - start > AUXTRACE_RECORD_SIZE &&
	       announced_trace(records.data + start) == end - start - AUXTRACE_RECORD_SIZE;
}

static bool is_usual(uint64_t type, size_t size)
{
	if (type == TOOL_RECORD_FINISHED_ROUND || type == TOOL_RECORD_FINISHED_INIT)
		return size == PERF_RECORD_HEADER_SIZE;
	if (size <= PERF_RECORD_HEADER_SIZE || !is_known_record_type(type))
		return false;
	if (type >= TOOL_RECORD_FIRST)
		return true;
	bool has_stack = type == PERF_RECORD_SAMPLE || type == KERNEL_RECORD_CALLCHAIN_DEFERRED;
	return size % 8 == 0 && (has_stack || size <= MAX_SIDEBAND_SIZE);
}

static bool begins_run(struct bytes records, size_t position)
{
	for (unsigned count = 1; records.size - position >= PERF_RECORD_HEADER_SIZE; count++) {
		struct bytes record = perf_record_at(records.data + position);
		uint64_t type = load_le(record.data, 4);
		if (!is_usual(type, record.size) || record.size > records.size - position)
			return false;
		if (type == TOOL_RECORD_AUXTRACE)
			return record.size == AUXTRACE_RECORD_SIZE && announced_trace(record.data);
		position += record.size;
		if (position == records.size)
			return count > 1 || type == TOOL_RECORD_FINISHED_ROUND;
		if (count == CONVINCING_RUN)
			return true;
	}
	return false;
}

size_t perf_find_records(const struct perf_part *part, size_t from)
{
	for (; from < part->records.size; from++) {
		pager_note(part->pager, part->records.data + from);
		if (begins_run(part->records, from))
			return from;
	}
	return part->records.size;
}
