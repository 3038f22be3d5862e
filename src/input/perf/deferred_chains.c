#include "input/perf/deferred_chains.h"

#include "input/perf/file.h"

struct hwt_error *deferred_chains_index(struct recording *recording)
{
	struct table *chains = &recording->perf_file->deferred_chains;

	for (moment_t i = 0; i < recording->sideband.count; i++) {
		if (recording_record_type(recording, i) != KERNEL_RECORD_CALLCHAIN_DEFERRED)
			continue;
		struct record record;
		recording_record(recording, i, &record);
		if (!table_put(chains, record.deferred.cookie, (uint32_t)record.tid,
			       (void *)record.bytes.data))
			return error_no_memory();
	}
	return NULL;
}

/* The index cannot hold moments, as a JIT's records are merged into the sideband later. */
static moment_t first_moment_at(const struct recording *recording, moment_t low, uint64_t time)
{
	for (moment_t high = (moment_t)recording->sideband.count; low < high;) {
		moment_t middle = low + (high - low) / 2;
		if (recording->sideband.items[middle].time < time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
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
	return first_moment_at(recording, moment, later.time);
}
