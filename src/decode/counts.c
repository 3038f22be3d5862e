#include "decode/counts.h"

#include "decode/clip.h"

struct stream_tally {
	struct session *session;
	struct tally *tally;
	struct context context;
	/* The time now, and when the context last ran, which was before this step of the batch. */
	uint64_t order, ran_at;
	size_t position;
	/* The stream's instructions that have been credited to a thread. */
	uint64_t credited;
	uint64_t uncredited_branches;
};

static struct thread_tally *find_thread(struct tally *tally, const struct task *task)
{
	struct thread_tally *thread = table_get(&tally->threads_by_id, task->pid, task->tid);
	if (thread)
		return thread;

	thread = arena_alloc(&tally->arena, sizeof(*thread));
	if (!thread || !vector_push(&tally->threads, thread) ||
	    !table_put(&tally->threads_by_id, task->pid, task->tid, thread))
		return NULL;
	*thread = (struct thread_tally){.pid = task->pid, .tid = task->tid};
	return thread;
}

static void add_counts(struct counts *sum, struct counts more)
{
	sum->instructions += more.instructions;
	sum->branches += more.branches;
}

/* Gives the current thread what has run since the last time. False when memory runs out. */
static bool credit(struct stream_tally *stream, uint64_t instructions)
{
	struct counts counts = {instructions - stream->credited, stream->uncredited_branches};
	if (!counts.instructions && !counts.branches)
		return true;

	struct thread_tally *thread = find_thread(stream->tally, &stream->context.task);
	if (!thread)
		return false;
	if (stream->ran_at >= thread->named_at) {
		thread->comm = stream->context.task.comm;
		thread->named_at = stream->ran_at;
	}
	add_counts(&thread->counts, counts);
	add_counts(&stream->tally->total, counts);
	stream->credited = instructions;
	stream->uncredited_branches = 0;
	return true;
}

/* A time that nothing ran in can be long after the thread has moved on and changed its name. */
static void come_to(struct stream_tally *stream, size_t position)
{
	if (position > stream->position)
		stream->ran_at = stream->order;
	stream->position = position;
}

static void enter_context(struct stream_tally *stream, const struct context *context)
{
	stream->context = *context;
	stream->ran_at = stream->order;
}

static void count_time(struct stream_tally *stream, struct trace_time time)
{
	struct tally *tally = stream->tally;

	stream->order = time.order;
	if (!time.ns)
		return;
	tally->first_ns = tally->first_ns ? MIN(tally->first_ns, time.ns) : time.ns;
	tally->last_ns = MAX(tally->last_ns, time.ns);
}

static void count_branch(struct stream_tally *stream, uint32_t flags)
{
	stream->tally->trace_begins += !!(flags & BRANCH_TRACE_BEGIN);
	stream->tally->trace_ends += !!(flags & BRANCH_TRACE_END);
	stream->uncredited_branches += !(flags & (BRANCH_TRACE_BEGIN | BRANCH_TRACE_END));
}

static uint32_t place_of_image(const struct history *history, const struct image *image)
{
	uint32_t place = 0;

	while (history_image(history, place) && history_image(history, place) != image)
		place++;
	return place;
}

static bool keep_fault(struct stream_tally *stream, const struct mark *mark)
{
	struct session *session = stream->session;
	struct placed_fault fault = {.fault = mark->subkind,
				     .cpu = stream->context.cpu,
				     .tid = stream->context.task.tid,
				     .ip = mark->fault.ip,
				     .file_offset = mark->fault.offset};

	if (session->work.shard.count)
		fault.limit = missing_files_limit(&session->missing, mark->fault.image);
	if (fault.limit)
		fault.file = place_of_image(session->history, mark->fault.image);
	else if (stream->tally->unlimited_faults++ >= TALLY_KEPT_FAULTS)
		return true;
	return vector_push(&stream->tally->faults, fault);
}

static bool count_fault(struct stream_tally *stream, const struct mark *mark)
{
	struct tally *tally = stream->tally;

	if (mark->subkind == FAULT_OVERFLOW) {
		tally->overflows++;
		return true;
	}
	if (!missing_files_report(&stream->session->missing, mark))
		return true;

	if (mark->subkind == FAULT_NO_CODE)
		tally->missing_code++;
	else
		tally->damaged++;
	return keep_fault(stream, mark);
}

static bool count_batch(struct stream_tally *stream, const struct batch *batch)
{
	size_t counted = 0;
	uint32_t taken_so_far = 0;

	vector_for_each(mark, &batch->marks) {
		if (mark->kind == MARK_TIME || mark->kind == MARK_ESTIMATE) {
			come_to(stream, mark->position);
			count_time(stream, mark->time);
		} else if (mark->kind == MARK_BRANCH) {
			count_branch(stream, mark->flags);
		} else if (mark->kind == MARK_FAULT) {
			if (!count_fault(stream, mark))
				return false;
		} else if (mark->kind == MARK_CONTEXT) {
			uint32_t taken = batch_count_taken(batch, counted, mark->position);
			stream->uncredited_branches += taken;
			taken_so_far += taken;
			counted = mark->position;
			come_to(stream, mark->position);
			if (!credit(stream, mark->instructions))
				return false;
			enter_context(stream, &mark->context);
		}
	}
	stream->uncredited_branches += batch->taken - taken_so_far;
	come_to(stream, batch->steps.count);
	stream->position = 0;
	return credit(stream, batch->instructions);
}

static void rehearse(struct stream_tally *stream, const struct batch *batch)
{
	vector_for_each(mark, &batch->marks) {
		if (mark->kind == MARK_TIME || mark->kind == MARK_ESTIMATE)
			stream->order = mark->time.order;
		else if (mark->kind == MARK_CONTEXT)
			enter_context(stream, &mark->context);
	}
	stream->credited = batch->instructions;
}

static struct hwt_error *count_stream(struct session *session, size_t index, struct batch *batch,
				      struct tally *tally, const struct batch_listener *listener)
{
	struct stream_tally stream = {.session = session, .tally = tally};
	struct hwt_error *error;
	struct clip clip;

	clip_init(&clip, session, index);
	while (!(error = clip_next_batch(&clip, batch))) {
		if (listener)
			listener->hear(listener->context, batch);
		if (batch_is_empty(batch))
			break;
		if (batch->is_warm_up) {
			rehearse(&stream, batch);
		} else if (!count_batch(&stream, batch)) {
			error = error_no_memory();
			break;
		}
	}
	clip_free(&clip);
	return error;
}

static void tally_sideband(const struct session *session, struct tally *tally)
{
	struct gap_counts counts = {0};

	gaps_count_sideband(&counts, session->recording, &session->windows);
	tally->truncations += counts.truncations;
	tally->lost_records += counts.lost_records;
}

struct hwt_error *tally_session(struct session *session, struct tally *tally,
				const struct batch_listener *listener)
{
	*tally = (struct tally){.emulated = recording_is_emulated(session->recording)};
	vector_for_each(queue, &session->recording->queues)
		tally->trace_bytes += trace_queue_size(queue);
	tally->trace_bytes = shard_share(session->work.shard, tally->trace_bytes);
	if (!session->work.shard.index)
		tally_sideband(session, tally);

	struct batch batch = {0};
	struct hwt_error *error = NULL;
	for (size_t stream = 0; !error && stream < session->decoder->stream_count; stream++)
		error = count_stream(session, stream, &batch, tally, listener);
	batch_free(&batch);
	return error;
}

void tally_free(struct tally *tally)
{
	vector_free(&tally->faults);
	vector_free(&tally->threads);
	table_free(&tally->threads_by_id);
	arena_free(&tally->arena);
}
