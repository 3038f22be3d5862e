#include "input/recording.h"

#include <inttypes.h>

#include "base/file.h"
#include "input/perf_file.h"

void recording_close(struct recording *recording)
{
	if (!recording)
		return;

	perf_file_free(recording->perf_file);
	vector_for_each(queue, &recording->queues)
		vector_free(&queue->buffers);
	vector_free(&recording->queues);
	vector_free(&recording->etm_sources);
	vector_free(&recording->events);
	vector_free(&recording->sideband);
	vector_free(&recording->binaries);
	vector_free(&recording->placed_code);
	vector_for_each(dump, &recording->jitdumps)
		vector_free(&(*dump)->functions);
	vector_free(&recording->jitdumps);
	vector_free(&recording->warnings);
	pager_free(recording->pager);
	vector_for_each(file, &recording->mapped_files)
		file_unmap(file);
	vector_free(&recording->mapped_files);
	arena_free(&recording->arena);
	free(recording);
}

const char *trace_kind_name(enum trace_kind kind)
{
	static const char *const names[] = {
		[TRACE_INTEL_PT] = "Intel PT",	     [TRACE_INTEL_BTS] = "Intel BTS",
		[TRACE_CORESIGHT] = "Arm CoreSight", [TRACE_ARM_SPE] = "Arm SPE",
		[TRACE_S390_CPUMSF] = "s390 CPU-MF", [TRACE_HISI_PTT] = "HiSilicon PTT",
	};
	return (size_t)kind < ARRAY_SIZE(names) ? names[kind] : NULL;
}

uint64_t trace_queue_size(const struct trace_queue *queue)
{
	uint64_t size = 0;
	vector_for_each(buffer, &queue->buffers)
		size += buffer->bytes.size;
	return size;
}

static bool is_decodable(enum trace_kind kind)
{
	return kind == TRACE_INTEL_PT || kind == TRACE_CORESIGHT;
}

static uint64_t announced_bytes(const struct recording *recording)
{
	uint64_t total = 0;
	for (moment_t i = 0; i < recording->sideband.count; i++) {
		struct record record;
		recording_record(recording, i, &record);
		total += record.type == PERF_RECORD_AUX ? record.aux.size : 0;
	}
	return total;
}

static struct hwt_error *nothing_saved(const struct recording *recording, const char *kind)
{
	uint64_t announced = recording->snapshots ? 0 : announced_bytes(recording);
	if (announced)
		return error_new(HWT_ERROR_FORMAT,
				 "%s: holds no trace: its AUX records announce %" PRIu64
				 " bytes of %s, but the recorder saved none",
				 recording->path, announced, kind);
	return error_new(HWT_ERROR_FORMAT,
			 "%s: holds no trace: %s was set up, but no bytes were saved%s",
			 recording->path, kind,
			 recording->snapshots ? "; take a snapshot with SIGUSR2" : "");
}

/* A board's buffer can stay empty, and a recorder on Arm can lose all that the kernel announced. */
static bool is_empty_result(const struct recording *recording)
{
	return recording->kind == TRACE_CORESIGHT &&
	       (!recording->trace_event || (!recording->snapshots && announced_bytes(recording)));
}

struct hwt_error *recording_require_trace(const struct recording *recording)
{
	const char *path = recording->path;
	const char *kind = trace_kind_name(recording->kind);

	if (recording->is_partial && !recording->queues.count)
		return error_new(HWT_ERROR_FORMAT, "%s: what is left of it holds no trace", path);
	if (recording->kind == TRACE_NONE && recording->queues.count)
		return error_new(
			HWT_ERROR_FORMAT,
			"%s: holds trace bytes, but no AUXTRACE_INFO record to say what they are",
			path);
	if (recording->kind == TRACE_NONE)
		return error_new(HWT_ERROR_FORMAT,
				 "%s: holds no trace; record with -e intel_pt// or -e cs_etm//",
				 path);
	if (!kind)
		return error_new(HWT_ERROR_UNSUPPORTED, "%s: holds a trace of unknown AUX type %u",
				 path, (unsigned)recording->kind);
	if (!is_decodable(recording->kind))
		return error_new(HWT_ERROR_UNSUPPORTED,
				 "%s: its trace is %s, which hwtrace does not decode", path, kind);
	return recording->queues.count || is_empty_result(recording)
		       ? NULL
		       : nothing_saved(recording, kind);
}

void recording_record(const struct recording *recording, moment_t index, struct record *record)
{
	pager_note(recording->pager, recording->sideband.items[index].record);
	struct bytes bytes = perf_record_at(recording->sideband.items[index].record);
	bool sound = record_parse(recording, bytes, record);
	(void)sound;
}
