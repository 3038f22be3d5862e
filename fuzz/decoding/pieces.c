/* The promise that threads rest on: where a stream is cut has no bearing on its flow. */
#include "common.h"
#include "decoding/decoding.h"

/* Of a flow, whatever batches it came in. */
struct flow_digest {
	uint64_t value;
	/* The walker's count of instructions where the flow begins. */
	uint64_t start;
};

static void add_words(struct flow_digest *digest, const uint64_t *words, size_t size)
{
	for (size_t i = 0; i < size / sizeof(*words); i++)
		digest->value = (digest->value ^ digest->value >> 29 ^ words[i]) * 0x100000001b3;
}

#define ADD(digest, ...)                                                                           \
	add_words(digest, (const uint64_t[]){__VA_ARGS__}, sizeof((const uint64_t[]){__VA_ARGS__}))

static void add_mark(struct flow_digest *digest, const struct mark *mark)
{
	ADD(digest, mark->kind, mark->subkind, mark->ran, mark->flags, mark->block);
	if (mark->kind == MARK_CONTEXT)
		ADD(digest, mark->context.cpu, mark->context.task.pid, mark->context.task.tid);
	else if (mark->kind == MARK_FAULT)
		ADD(digest, mark->fault.ip, mark->fault.offset, mark->fault.time.ns);
	else if (mark_has_instructions(mark))
		ADD(digest, mark->time.order, mark->time.ns);
	else
		ADD(digest, mark->from, mark->to, mark->payload, mark->exact_ip, mark->at_branch);
	if (mark->kind == MARK_CONTEXT)
		ADD(digest, mark->instructions - digest->start);
}

static void add_batch(struct flow_digest *digest, const struct batch *batch)
{
	size_t step = 0;

	vector_for_each(mark, &batch->marks) {
		REQUIRE(step <= mark->position && mark->position <= batch->steps.count);
		for (; step < mark->position; step++)
			ADD(digest, batch->steps.items[step]);
		add_mark(digest, mark);
	}
	for (; step < batch->steps.count; step++)
		ADD(digest, batch->steps.items[step]);
}

static struct hwt_error *digest_stream(struct session *session, size_t stream,
				       struct flow_digest *digest)
{
	struct batch batch = {0};
	struct hwt_error *error;
	uint64_t instructions = 0;

	while (!(error = session_next_batch(session, stream, &batch)) && !batch_is_empty(&batch)) {
		REQUIRE(!batch.times.base ||
			batch_mark_times(&batch, session->graph, &session->decoder->timebase));
		add_batch(digest, &batch);
		instructions = batch.instructions;
	}
	ADD(digest, instructions);
	batch_free(&batch);
	return error;
}

static struct hwt_error *digest_session(struct session *session, struct flow_digest *digest)
{
	struct hwt_error *error = NULL;

	for (size_t i = 0; !error && i < session->decoder->stream_count; i++)
		error = digest_stream(session, i, digest);
	return error;
}

struct hwt_error *check_cuts(struct session *session, uint32_t jobs)
{
	/* Less than any two sync points can be apart. */
	const uint64_t chunk_size = 12;
	struct flow_digest whole = {0}, cut = {0};
	struct hwt_error *error = digest_session(session, &whole);
	if (error)
		return error;

	session->selection.work = (struct work_options){.jobs = jobs, .chunk_size = chunk_size};
	REQUIRE(!session_rewind(session) && !digest_session(session, &cut));
	REQUIRE(cut.value == whole.value);
	return NULL;
}

/* Up to the walker's seam, or else to the end. */
static struct flow_digest digest_walk(const struct chunk_ops *ops, struct flow_writer *walker)
{
	struct flow_digest digest = {.start = flow_instructions(walker)};
	struct batch batch = {.needs_time_marks = true};

	do {
		REQUIRE(!ops->walk(walker, &batch));
		add_batch(&digest, &batch);
	} while (!batch_is_empty(&batch) && !flow_is_at_seam(walker));
	ADD(&digest, flow_instructions(walker) - digest.start);
	batch_free(&batch);
	return digest;
}

static struct flow_writer *walk_to_seam(const struct decoder *decoder, uint64_t start,
					uint64_t seam, struct signature *signature)
{
	struct flow_writer *walker = decoder->chunk_ops->open(decoder, 0, start);

	REQUIRE(walker);
	walker->seam = seam;
	digest_walk(decoder->chunk_ops, walker);
	*signature = (struct signature){0};
	if (flow_is_at_seam(walker))
		signature_take(signature, decoder->chunk_ops, walker);
	walker->seam = UINT64_MAX;
	return walker;
}

/* What a worker and the reader do, without the threads that would leave it to chance. */
struct hwt_error *check_seam(struct session *session, uint8_t share)
{
	const struct decoder *decoder = session->decoder;
	const struct chunk_ops *ops = decoder->chunk_ops;
	if (!decoder->stream_count || !ops->can_cut(decoder, 0))
		return NULL;

	uint64_t seam = ops->stream_size(decoder, 0) * share / (UINT8_MAX + 1);
	struct signature of_reader, of_worker;
	struct flow_writer *reader = walk_to_seam(decoder, 0, seam, &of_reader);
	struct flow_writer *worker = walk_to_seam(decoder, seam, seam, &of_worker);

	if (of_reader.count && !memcmp(&of_reader, &of_worker, sizeof(of_reader)))
		REQUIRE(digest_walk(ops, reader).value == digest_walk(ops, worker).value);
	ops->close(reader);
	ops->close(worker);
	return NULL;
}
