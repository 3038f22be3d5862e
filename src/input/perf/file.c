/* Opens a perf.data: finds its parts, and makes one pass over their records. */
#include "input/perf/file.h"
#include "base/file.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "input/opening.h"
#include "input/perf/deferred_chains.h"
#include "input/perf/events.h"
#include "input/perf/features.h"
#include "input/perf/header.h"
#include "input/perf/own_records.h"
#include "input/perf/queues.h"
#include "input/perf/salvage.h"
#include "input/perf/sideband.h"
#include "input/perf/unknown.h"
#include "input/perf/unpack.h"

enum {
	MAX_GATHERED_SIZE = 16 << 20
};

void perf_file_free(struct perf_file *file)
{
	if (!file)
		return;
	vector_for_each(part, &file->parts)
		vector_free(&part->unpacked_ends);
	vector_free(&file->parts);
	table_free(&file->ids);
	table_free(&file->deferred_chains);
	table_free(&file->queue_places);
	table_free(&file->queue_owners);
	free(file);
}

static bool is_directory(const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static struct hwt_error *open_main_file(struct recording *recording, const char *path,
					struct bytes *mapped)
{
	struct bytes contents;
	struct hwt_error *error = opening_map_input(recording, path, mapped, &contents);

	struct stat status;
	if ((strcmp(path, "-") ? stat(path, &status) : fstat(STDIN_FILENO, &status)) == 0)
		recording->origin.written_at = status.st_mtime;
	return error ? error : perf_header_read(recording, contents);
}

/* `perf record --threads` writes data.0, data.1 and so on, with records and nothing else. */
static struct hwt_error *add_data_files(struct recording *recording)
{
	for (unsigned number = 0;; number++) {
		const char *path = opening_format(recording, "%s/data.%u", recording->path, number);
		if (!path)
			return error_no_memory();
		if (access(path, F_OK) < 0)
			return NULL;

		struct perf_part part = {.name = strrchr(path, '/') + 1};
		struct hwt_error *error = opening_map(recording, path, &part.records);
		if (error)
			return error;
		if (!vector_push(&recording->perf_file->parts, part))
			return error_no_memory();
	}
}

static struct hwt_error *open_directory(struct recording *recording)
{
	const char *data = opening_format(recording, "%s/data", recording->path);
	const char *kcore = opening_format(recording, "%s/kcore_dir", recording->path);
	if (!data || !kcore)
		return error_no_memory();
	if (access(data, F_OK) < 0)
		return error_os("%s: not a perf.data directory: cannot find its file 'data'",
				recording->path);

	/* Only an input that the user names can be a FIFO. */
	if (file_is_special(data))
		return error_new(HWT_ERROR_FORMAT, "%s: not a regular file", data);

	struct hwt_error *error = open_main_file(recording, data, NULL);
	if (error)
		return error;
	recording->container = "perf.data directory";
	recording->kcore_directory = is_directory(kcore) ? kcore : NULL;
	return recording->perf_file->has_data_files ? add_data_files(recording) : NULL;
}

static struct hwt_error *open_parts(struct recording *recording, const char *path,
				    struct bytes *mapped)
{
	if (strcmp(path, "-") != 0 && is_directory(path))
		return open_directory(recording);

	recording->container = "perf.data file";
	struct hwt_error *error = open_main_file(recording, path, mapped);
	if (error || !recording->perf_file->has_data_files)
		return error;
	return opening_warn(recording, "is one file of a perf.data directory; "
				       "name the directory to read the others too");
}

static void take_trace_info(struct recording *recording, struct reader body)
{
	if (recording->kind != TRACE_NONE)
		return;
	recording->kind = (enum trace_kind)read_u32(&body);
	read_u32(&body);
	recording->trace_info = read_bytes(&body, body.left);
}

static void take_feature(struct perf_file *file, struct reader body)
{
	uint64_t feature = read_u64(&body);
	if (feature < FEATURE_COUNT && body.left)
		file->features[feature] = read_bytes(&body, body.left);
}

static struct hwt_error *take_build_id(struct recording *recording,
				       const struct file_record *record)
{
	struct recorded_binary binary;
	if (!perf_build_id_parse(record->bytes, &binary))
		return opening_warn(recording,
				    "skipped the malformed BUILD_ID record at offset %#" PRIx64,
				    record->offset);
	return vector_push(&recording->binaries, binary) ? NULL : error_no_memory();
}

static struct hwt_error *take_tool_record(struct recording *recording,
					  const struct file_record *record)
{
	struct perf_file *file = recording->perf_file;
	struct reader body = perf_record_body(record->bytes);
	switch (record->type) {
	case TOOL_RECORD_AUXTRACE:
		return perf_queues_add_auxtrace(recording, record);
	case TOOL_RECORD_ATTR:
		return perf_events_read_attr(recording, body);
	case TOOL_RECORD_BUILD_ID:
		return take_build_id(recording, record);
	case TOOL_RECORD_ID_INDEX:
		perf_events_read_id_index(recording, body);
		break;
	case TOOL_RECORD_EVENT_UPDATE:
		perf_events_read_update(recording, body);
		return own_record_read(recording, body);
	case TOOL_RECORD_AUXTRACE_INFO:
		take_trace_info(recording, body);
		break;
	case TOOL_RECORD_FEATURE:
		take_feature(file, body);
		break;
	case TOOL_RECORD_TRACING_DATA:
		file->features[FEATURE_TRACING_DATA] = record->payload;
		break;
	case TOOL_RECORD_TIME_CONV:
		file->time_conversion = read_bytes(&body, body.left);
		break;
	default:
		break;
	}
	return NULL;
}

/*
 * Records lie scattered among the trace, where each pass over them would take a fault for each.
 * Those of a dense sideband share their faults, and a sample's place tells where its trace is.
 */
static const uint8_t *gather(struct recording *recording, const struct file_record *record)
{
	struct perf_file *file = recording->perf_file;
	if (record->type == PERF_RECORD_SAMPLE || file->gathered_size >= MAX_GATHERED_SIZE)
		return record->bytes.data;

	uint8_t *copy = arena_alloc(&recording->arena, record->bytes.size);
	file->gathered_size += record->bytes.size;
	return copy ? memcpy(copy, record->bytes.data, record->bytes.size) : record->bytes.data;
}

static struct hwt_error *take_record(struct recording *recording, struct perf_part *part,
				     const struct file_record *record)
{
	if (is_compressed_record(record))
		return part->unpacked_ends.count ? NULL : perf_unpack(recording, part);
	if (!is_known_record_type(record->type))
		perf_unknown_note_record(recording->perf_file, record->type);
	if (record->type >= TOOL_RECORD_FIRST)
		return take_tool_record(recording, record);

	/* It is parsed once all events are known, as a pipe stream can add them at any point. */
	struct sideband_entry entry = {.record = gather(recording, record)};
	return vector_push(&recording->sideband, entry) ? NULL : error_no_memory();
}

static struct hwt_error *scan_part(struct recording *recording, struct perf_part *part)
{
	part->pager = recording->pager;
	struct perf_walk walk = perf_walk_of(part);
	for (struct file_record record; perf_walk_next(&walk, &record);) {
		pager_note(recording->pager, record.bytes.data);
		struct hwt_error *error = take_record(recording, part, &record);
		if (error)
			return error;
	}
	return perf_losses_of_walk(recording, &walk);
}

struct hwt_error *perf_file_load(struct recording *recording, const char *path,
				 struct bytes *mapped)
{
	recording->perf_file = calloc(1, sizeof(*recording->perf_file));
	if (!recording->perf_file)
		return error_no_memory();

	struct hwt_error *error = open_parts(recording, path, mapped);
	for (size_t i = 0; !error && i < recording->perf_file->parts.count; i++)
		error = scan_part(recording, &recording->perf_file->parts.items[i]);
	emulation_log_sort(&recording->emulation_log);
	if (!error)
		error = perf_features_read(recording);
	if (!error)
		error = perf_unknown_warn(recording);
	if (!error)
		error = sideband_order(recording);
	if (!error)
		error = deferred_chains_index(recording);
	vector_for_each(event, &recording->events) {
		if (event->attr.sample_type & PERF_SAMPLE_AUX && event->attr.aux_sample_size)
			recording->aux_samples = true;
	}
	return error ? error : perf_losses_of_recorder(recording);
}

struct hwt_error *perf_file_finish(struct recording *recording)
{
	struct hwt_error *error = perf_losses_warn(recording);
	return error ? error : perf_queues_finish(recording);
}
