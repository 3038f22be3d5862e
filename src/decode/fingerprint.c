#include "decode/fingerprint.h"

#include "base/digest.h"

enum {
	SAMPLE_SIZE = 1024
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

uint64_t fingerprint_of(const struct recording *recording, const struct selection *selection)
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
	return digest;
}
