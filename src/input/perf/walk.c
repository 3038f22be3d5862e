#include "input/perf/walk.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "input/opening.h"

/* Records have no sync mark, so after damage they are found again by how they look. */

enum {
	/* Padded trace can look like one header, but not like so many that lead to each other. */
	CONVINCING_RUN = 4,
	LAST_FUTURE_TYPE = 255,
	/* A path and a few words. Only samples and call chains are larger. */
	MAX_SIDEBAND_SIZE = 8192,

	AUXTRACE_RESERVED_AT = 44,
};

/* A loose test, which the records of a later perf pass too. `position` is at most the size. */
static bool perf_could_be_record(struct bytes records, size_t position)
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

/* Whether the bytes from `start` to `end` are an AUXTRACE record, whatever its header says. */
static bool perf_fits_auxtrace(struct bytes records, size_t start, size_t end)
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

/* Where the first run of sound records begins, at `from` or later. The part's size if none does. */
static size_t perf_find_records(const struct perf_part *part, size_t from)
{
	for (; from < part->records.size; from++) {
		pager_note(part->pager, part->records.data + from);
		if (begins_run(part->records, from))
			return from;
	}
	return part->records.size;
}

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
	enum walk_end end = split_record(ready, walk->unpacked_position, record);
	if (end != WALK_WHOLE && (count < part->unpacked_ends.count || !record->bytes.size))
		return false;
	walk->has_cut_unpacked |= end != WALK_WHOLE;
	record->unpacked = true;
	walk->unpacked_position += record->bytes.size + record->payload.size;
	return true;
}

/* A record that leads to another is trusted. Either of the two can be at fault if it does not. */
static bool is_doubtful(const struct perf_walk *walk, const struct file_record *record)
{
	const struct perf_part *part = walk->part;
	if (walk->end == WALK_WHOLE)
		return !perf_could_be_record(part->records, walk->position + record->bytes.size +
								    record->payload.size);
	return !part->incomplete || !perf_could_be_record(part->records, walk->position);
}

static void note_damage(struct perf_walk *walk, size_t skipped)
{
	if (!walk->damage.places++)
		walk->damage.first_offset = walk->part->offset + walk->position;
	walk->damage.skipped_bytes += skipped;
	walk->position += skipped;
	walk->end = WALK_WHOLE;
}

/* Judges the record by where the next sound ones are. False if it has been skipped. */
static bool mend(struct perf_walk *walk, struct file_record *record)
{
	struct bytes all = walk->part->records;
	size_t start = walk->position;
	if (walk->next_run <= start)
		walk->next_run = perf_find_records(walk->part, start + 1);

	size_t room = walk->next_run - start;
	bool has_header = perf_could_be_record(all, start);
	bool is_trace =
		record->type == TOOL_RECORD_AUXTRACE && record->bytes.size == AUXTRACE_RECORD_SIZE;
	bool hides_trace = !is_trace && perf_fits_auxtrace(all, start, walk->next_run);
	bool fits = walk->end == WALK_WHOLE ? record->bytes.size + record->payload.size <= room
					    : walk->next_run == all.size;
	if (has_header && fits && !hides_trace)
		return true;

	if (hides_trace || (is_trace && room > AUXTRACE_RECORD_SIZE)) {
		record->type = TOOL_RECORD_AUXTRACE;
		record->bytes = (struct bytes){all.data + start, AUXTRACE_RECORD_SIZE};
		record->payload = (struct bytes){all.data + start + AUXTRACE_RECORD_SIZE,
						 room - AUXTRACE_RECORD_SIZE};
		note_damage(walk, 0);
		return true;
	}
	if (walk->next_run < all.size)
		note_damage(walk, room);
	else
		walk->end = WALK_DAMAGED;
	return false;
}

/* What is left of a compressed record can still hold whole blocks. */
static void keep_cut_compressed(const struct perf_walk *walk, struct file_record *record)
{
	struct bytes all = walk->part->records;
	struct bytes rest = {all.data + walk->position, all.size - walk->position};
	if (record->bytes.size || rest.size < PERF_RECORD_HEADER_SIZE)
		return;
	record->type = (uint32_t)load_le(rest.data, 4);
	if (is_compressed_record(record))
		record->bytes = rest;
}

bool perf_walk_next(struct perf_walk *walk, struct file_record *record)
{
	if (next_unpacked(walk, record))
		return true;

	const struct perf_part *part = walk->part;
	do {
		if (walk->end != WALK_WHOLE || walk->position == part->records.size)
			return false;
		walk->end = split_record(part->records, walk->position, record);
		record->offset += part->offset;
		walk->end_offset = record->offset;
	} while (is_doubtful(walk, record) && !mend(walk, record));

	keep_cut_compressed(walk, record);
	walk->position += record->bytes.size + record->payload.size;
	walk->compressed_seen += is_compressed_record(record);
	return record->bytes.size > 0;
}

/* A killed `perf record --threads` can leave hundreds of cut files. */
enum {
	MAX_CLAUSES = 4
};

struct hwt_error *perf_losses_add(struct recording *recording, const char *format, ...)
{
	struct perf_file *file = recording->perf_file;
	recording->is_partial = true;
	if (file->loss_count++ >= MAX_CLAUSES)
		return NULL;

	char clause[256];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(clause, sizeof(clause), format, arguments);
	va_end(arguments);
	file->losses = file->losses
			       ? opening_format(recording, "%s. Also, %s", file->losses, clause)
			       : opening_format(recording, "%s", clause);
	return file->losses ? NULL : error_no_memory();
}

static const char *name_of(const struct perf_part *part)
{
	return part->name ? part->name : "the file";
}

static struct hwt_error *add_damage(struct recording *recording, const struct perf_walk *walk)
{
	const struct walk_damage *damage = &walk->damage;
	if (!damage->places)
		return NULL;
	return perf_losses_add(recording,
			       "%s is damaged at offset %#" PRIx64 "%s; %" PRIu64
			       " bytes of records are skipped",
			       name_of(walk->part), damage->first_offset,
			       damage->places > 1 ? " and later" : "", damage->skipped_bytes);
}

static struct hwt_error *add_early_end(struct recording *recording, const struct perf_walk *walk)
{
	const struct perf_part *part = walk->part;
	if (part->incomplete && recording->perf_file->features[FEATURE_VERSION].size)
		return perf_losses_add(
			recording,
			"the recording is partial, as its recorder was killed or still "
			"runs; it is read up to offset %#" PRIx64,
			part->offset + walk->position);
	if (part->incomplete)
		return perf_losses_add(recording,
				       "the file %s; it is read up to offset %#" PRIx64
				       ", and later records, the build ids and the description of "
				       "the machine are gone",
				       part->incomplete, part->offset + walk->position);
	if (walk->end != WALK_WHOLE)
		return perf_losses_add(
			recording, "%s is %s at offset %#" PRIx64 "; later records are gone",
			name_of(part),
			walk->end == WALK_CUT ? "cut short in the record" : "damaged",
			walk->end_offset);
	if (part->is_unpacked_in_part ||
	    (walk->unpacked_position == part->unpacked.size && !walk->has_cut_unpacked))
		return NULL;
	return perf_losses_add(recording,
			       "the last bytes that %s has compressed are not whole records",
			       name_of(part));
}

struct hwt_error *perf_losses_of_walk(struct recording *recording, const struct perf_walk *walk)
{
	struct hwt_error *error = add_damage(recording, walk);
	return error ? error : add_early_end(recording, walk);
}

struct hwt_error *perf_losses_warn(struct recording *recording)
{
	const struct perf_file *file = recording->perf_file;

	if (!recording->is_partial)
		return NULL;
	return opening_warn(recording, "%s%s", file->losses,
			    file->loss_count > MAX_CLAUSES ? ". There is more of the kind" : "");
}
