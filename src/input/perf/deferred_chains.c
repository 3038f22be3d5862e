#include "input/perf/deferred_chains.h"

#include "input/perf/file.h"

struct hwt_error *deferred_chains_index(struct recording *recording)
{
	struct table *chains = &recording->perf_file->deferred_chains;

	struct record record;
	for (moment_t i = 0;
	     recording_find(recording, 1U << KERNEL_RECORD_CALLCHAIN_DEFERRED, &i, &record); i++) {
		if (!table_put(chains, record.deferred.cookie, (uint32_t)record.tid,
			       (void *)record.bytes.data))
			return error_no_memory();
	}
	return NULL;
}

static bool find_frames(const struct recording *recording, const struct record *sample,
			struct record *frames)
{
	const struct table *chains = &recording->perf_file->deferred_chains;
	const uint8_t *found = table_get(chains, sample->sample.cookie, (uint32_t)sample->tid);

	/* Without sample_id_all, the record does not name its thread. */
	if (!found)
		found = table_get(chains, sample->sample.cookie, UINT32_MAX);
	return found && record_parse(recording, perf_record_at(found), frames);
}

moment_t deferred_chains_join(const struct recording *recording, struct record *sample,
			      moment_t moment, struct text *room)
{
	struct record later;
	if (!sample->sample.cookie || !find_frames(recording, sample, &later))
		return moment;

	struct bytes chain = sample->sample.call_chain;
	const uint64_t marker = htole64(PERF_CONTEXT_USER);
	room->size = 0;
	text_append(room, (const char *)chain.data, chain.size - 2 * sizeof(uint64_t));
	text_append(room, (const char *)&marker, sizeof(marker));
	text_append(room, (const char *)later.deferred.frames.data, later.deferred.frames.size);
	if (room->failed)
		return moment;
	sample->sample.call_chain = (struct bytes){(const uint8_t *)room->data, room->size};
	sample->sample.cookie = 0;
	/* The index cannot hold moments, as a JIT's records are merged into the sideband later. */
	moment_t taken = vector_count_leading(item, &recording->sideband, item->time < later.time);
	return MAX(moment, taken);
}
