#include "input/recording.h"

#include "base/file.h"
#include "input/perf/file.h"

void recording_close(struct recording *recording)
{
	if (!recording)
		return;

	perf_file_free(recording->perf_file);
	vector_for_each(queue, &recording->queues)
		vector_free(&queue->buffers);
	vector_free(&recording->queues);
	vector_free(&recording->events);
	vector_free(&recording->sideband);
	vector_free(&recording->binaries);
	vector_free(&recording->placed_code);
	vector_free(&recording->named_files);
	vector_free(&recording->snapshot_settings);
	vector_for_each(dump, &recording->jitdumps)
		vector_free(&(*dump)->functions);
	vector_free(&recording->jitdumps);
	emulation_log_free(&recording->emulation_log);
	vector_free(&recording->warnings);
	pager_free(recording->pager);
	vector_for_each(file, &recording->mapped_files)
		file_unmap(file);
	vector_free(&recording->mapped_files);
	arena_free(&recording->arena);
	free(recording);
}

uint64_t trace_queue_size(const struct trace_queue *queue)
{
	uint64_t size = 0;
	vector_for_each(buffer, &queue->buffers)
		size += buffer->bytes.size;
	return size;
}

void recording_record(const struct recording *recording, moment_t index, struct record *record)
{
	pager_note(recording->pager, recording->sideband.items[index].record);
	struct bytes bytes = perf_record_at(recording->sideband.items[index].record);
	bool sound = record_parse(recording, bytes, record);
	(void)sound;
}
