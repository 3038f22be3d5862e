#include "analysis/shard_set.h"

#include <inttypes.h>
#include <stdarg.h>

#include "base/digest.h"

enum {
	MOST_WARNINGS = 10,
	/* So many bytes of a buffer, at each of three places, go into a digest. */
	SAMPLE_SIZE = 1024,
};

static uint64_t digest_buffer(uint64_t digest, const struct trace_buffer *buffer)
{
	struct bytes bytes = buffer->bytes;
	size_t size = MIN(bytes.size, SAMPLE_SIZE);

	digest = digest_number(digest, buffer->reference);
	for (size_t half = 0; size && half <= 2; half++)
		digest = digest_bytes(digest, bytes.data + (bytes.size - size) * half / 2, size);
	return digest;
}

static uint64_t digest_queue(uint64_t digest, const struct trace_queue *queue)
{
	digest = digest_number(digest, queue->cpu);
	digest = digest_number(digest, queue->tid);
	digest = digest_number(digest, trace_queue_size(queue));
	if (!queue->buffers.count)
		return digest;
	return digest_buffer(digest_buffer(digest, queue->buffers.items),
			     vector_last(&queue->buffers));
}

static uint64_t digest_ids(uint64_t digest, const id_list *ids)
{
	vector_for_each(range, ids)
		digest = digest_number(digest_number(digest, range->first), range->last);
	return digest_number(digest, ids->count);
}

struct shard_origin shard_origin_of(const struct recording *recording,
				    const struct selection *selection)
{
	uint64_t digest = digest_string(DIGEST_START, recording->origin.host);

	vector_for_each(queue, &recording->queues)
		digest = digest_queue(digest, queue);
	digest = digest_number(digest, recording->sideband.count);
	if (recording->sideband.count)
		digest = digest_number(digest, vector_last(&recording->sideband)->time);
	vector_for_each(binary, &recording->binaries)
		digest = digest_bytes(digest, binary->build_id.bytes, binary->build_id.size);

	digest = digest_ids(digest, &selection->cpus);
	digest = digest_ids(digest, &selection->pids);
	digest = digest_ids(digest, &selection->tids);
	vector_for_each(comm, &selection->comms)
		digest = digest_string(digest, *comm);
	return (struct shard_origin){digest, selection->work.shard};
}

int shard_origin_compare_sets(const struct shard_origin *a, const struct shard_origin *b)
{
	return a->recording != b->recording ? COMPARE(a->recording, b->recording)
					    : COMPARE(a->shard.count, b->shard.count);
}

int shard_origin_compare(const struct shard_origin *a, const struct shard_origin *b)
{
	int order = shard_origin_compare_sets(a, b);
	return order ? order : COMPARE(a->shard.index, b->shard.index);
}

/* The index of the first run that begins after the origin. */
static size_t seek_after(const struct shard_set *shards, const struct shard_origin *origin)
{
	size_t low = 0;

	for (size_t high = shards->runs.count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (shard_origin_compare(&shards->runs.items[middle].first, origin) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* NULL unless there is a run at that index, and it is of the origin's set. */
static struct shard_run *run_in_set(const struct shard_set *shards, size_t index,
				    const struct shard_origin *origin)
{
	if (index >= shards->runs.count ||
	    shard_origin_compare_sets(&shards->runs.items[index].first, origin))
		return NULL;
	return &shards->runs.items[index];
}

static void join_with_next(struct shard_set *shards, size_t index)
{
	struct shard_run *run = &shards->runs.items[index];
	struct shard_run *next = run_in_set(shards, index + 1, &run->first);
	if (!next || run->last + 1 != next->first.shard.index ||
	    run->edges.end != next->edges.begin)
		return;

	run->last = next->last;
	run->edges.end = next->edges.end;
	memmove(next, next + 1, (--shards->runs.count - index - 1) * sizeof(*next));
}

static struct hwt_error *error_twice(const struct shard_origin *origin)
{
	return error_new(HWT_ERROR_USAGE,
			 "shard %" PRIu32 "/%" PRIu32 " of its recording is given twice",
			 origin->shard.index + 1, origin->shard.count);
}

struct hwt_error *shard_set_add(struct shard_set *shards, const struct shard_run *run)
{
	size_t index = seek_after(shards, &run->first);
	const struct shard_run *before = run_in_set(shards, index - 1, &run->first);
	const struct shard_run *after = run_in_set(shards, index, &run->first);

	if (before && before->last >= run->first.shard.index)
		return error_twice(&run->first);
	if (after && after->first.shard.index <= run->last)
		return error_twice(&after->first);
	if (!vector_push(&shards->runs, *run))
		return error_no_memory();

	struct shard_run *place = &shards->runs.items[index];
	memmove(place + 1, place, (shards->runs.count - index - 1) * sizeof(*place));
	*place = *run;
	join_with_next(shards, index);
	if (index)
		join_with_next(shards, index - 1);
	return NULL;
}

bool shard_set_awaits(const struct shard_set *shards, const struct shard_origin *origin)
{
	const struct shard_run *run = run_in_set(shards, seek_after(shards, origin) - 1, origin);
	return run && !shard_run_is_complete(run);
}

bool shard_set_is_complete(const struct shard_set *shards)
{
	vector_for_each(run, &shards->runs)
		if (!shard_run_is_complete(run))
			return false;
	return true;
}

struct audit {
	void (*warn)(const char *message);
	size_t warnings;
};

PRINTF_LIKE(3)
static void complain(struct audit *audit, const struct shard_origin *origin, const char *format,
		     ...)
{
	char message[256];
	int length =
		snprintf(message, sizeof(message), "recording %016" PRIx64 ": ", origin->recording);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message + length, sizeof(message) - length, format, arguments);
	va_end(arguments);
	if (audit->warnings++ < MOST_WARNINGS)
		audit->warn(message);
}

/* The shards from `from` to before `to` are not there. */
static void audit_hole(struct audit *audit, const struct shard_origin *set, uint32_t from,
		       uint32_t to)
{
	if (from + 1 == to)
		complain(audit, set, "shard %" PRIu32 "/%" PRIu32 " is missing", to,
			 set->shard.count);
	else if (from < to)
		complain(audit, set, "shards %" PRIu32 " to %" PRIu32 " of %" PRIu32 " are missing",
			 from + 1, to, set->shard.count);
}

static void audit_run(struct audit *audit, const struct shard_set *shards, size_t index)
{
	const struct shard_run *run = &shards->runs.items[index];
	const struct shard_origin *origin = &run->first;
	const struct shard_run *before = run_in_set(shards, index - 1, origin);
	uint32_t first = origin->shard.index, count = origin->shard.count;

	if (index && !before && run[-1].first.recording == origin->recording)
		complain(audit, origin,
			 "it was cut into both %" PRIu32 " and %" PRIu32
			 " shards, so parts can count twice or not at all",
			 run[-1].first.shard.count, count);
	if (before && before->last + 1 == first)
		complain(audit, origin,
			 "shards %" PRIu32 " and %" PRIu32 " of %" PRIu32
			 " disagree where they meet, so the sum may not be exact"
			 " (did both have the same binaries?)",
			 first, first + 1, count);
	audit_hole(audit, origin, before ? before->last + 1 : 0, first);
	if (!run_in_set(shards, index + 1, origin))
		audit_hole(audit, origin, run->last + 1, count);
}

bool shard_set_audit(const struct shard_set *shards, void (*warn)(const char *message))
{
	struct audit audit = {warn, 0};
	char message[64];

	for (size_t i = 0; i < shards->runs.count; i++)
		audit_run(&audit, shards, i);
	if (audit.warnings > MOST_WARNINGS) {
		snprintf(message, sizeof(message), "and %zu more of these",
			 audit.warnings - MOST_WARNINGS);
		warn(message);
	}
	return audit.warnings > 0;
}

void shard_set_free(struct shard_set *shards)
{
	vector_free(&shards->runs);
}
