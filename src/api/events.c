#include "api/events.h"

#include "decode/stream_heap.h"
#include "decode/track.h"

enum {
	/* Few enough to stay in the cache. */
	ENOUGH_EVENTS = 512,
	/* The most that a step or mark adds: a block's instructions, and an event of its own. */
	MOST_EVENTS = ENOUGH_EVENTS + BLOCK_MAX_INSTRUCTIONS + 1,
};

/* What the hot loop needs of the branch that ends a block. */
struct block_exit {
	/* 0 until it has been looked at. */
	uint64_t from;
	uint32_t kind, flags;
};

struct stream {
	struct track track;
	const struct block *block;
	/* How many of its instructions have been told of. */
	unsigned ran;
	const struct hwt_thread *thread;
	struct trace_time time;
	/* A time of 0 is then for good, as the trace has none. */
	bool has_sought_time;
};

struct event_reader {
	struct session *session;
	struct known_threads *threads;
	uint32_t kinds;
	struct stream *streams;
	/* Those that wait, and the one that does not. */
	struct turns turns;
	struct stream *current;
	/* By block. */
	VECTOR(struct block_exit) exits;
	bool out_of_memory;
	size_t count;
	struct hwt_event events[MOST_EVENTS];
};

static uint32_t kind_of(uint32_t branch_flags)
{
	if (branch_flags & BRANCH_TRACE_BEGIN)
		return HWT_BEGIN;
	if (branch_flags & BRANCH_TRACE_END)
		return HWT_END;
	if (branch_flags & BRANCH_CALL)
		return HWT_CALL;
	return branch_flags & BRANCH_RETURN ? HWT_RETURN : HWT_JUMP;
}

static uint32_t flags_of(uint32_t branch_flags)
{
	return (branch_flags & BRANCH_CONDITIONAL ? HWT_CONDITIONAL : 0) |
	       (branch_flags & BRANCH_SYSTEM ? HWT_SYSTEM : 0) |
	       (branch_flags & BRANCH_INTERRUPT ? HWT_INTERRUPT : 0) |
	       (branch_flags & BRANCH_ASYNC ? HWT_ASYNC : 0);
}

static enum hwt_gap gap_of(enum fault fault)
{
	switch (fault) {
	case FAULT_OVERFLOW:
		return HWT_GAP_OVERFLOW;
	case FAULT_LOST_DATA:
		return HWT_GAP_LOST;
	case FAULT_NO_CODE:
		return HWT_GAP_MISSING_CODE;
	default:
		return HWT_GAP_DAMAGE;
	}
}

static void add(struct event_reader *reader, struct hwt_event event)
{
	event.time = reader->current->time.ns;
	event.thread = reader->current->thread;
	if (event.kind & reader->kinds)
		reader->events[reader->count++] = event;
}

/* Runs the current block until so many of its instructions have run. */
static void run_to(struct event_reader *reader, unsigned count)
{
	struct stream *stream = reader->current;
	if (!(reader->kinds & HWT_INSTRUCTION) || count <= stream->ran)
		return;

	for (uint64_t address = block_address_of(stream->block, stream->ran);
	     stream->ran < count;) {
		uint8_t size = stream->block->sizes[stream->ran++];
		add(reader,
		    (struct hwt_event){.kind = HWT_INSTRUCTION, .from = address, .value = size});
		address += size;
	}
}

static struct block_exit exit_of(const struct block *block)
{
	uint32_t flags = block_flags(block);

	return (struct block_exit){block->instructions ? block_last_address(block) : block->address,
				   kind_of(flags), flags_of(flags)};
}

/* Every step writes an event, and one that is unwanted is written over: no branch could tell. */
static void take_steps(struct event_reader *reader, size_t count)
{
	struct stream *stream = reader->current;
	const struct graph *graph = reader->session->graph;
	const step_t *steps = stream->track.batch.steps.items + stream->track.next_step;
	const struct hwt_thread *thread = stream->thread;
	struct block_exit *exits = reader->exits.items;
	struct hwt_event *event = reader->events + reader->count;
	uint32_t block = stream->block->id, kinds = reader->kinds;
	uint64_t time = stream->time.ns;

	for (size_t i = 0; i < count; i++) {
		struct block_exit *exit = &exits[block];
		if (unlikely(!exit->from))
			*exit = exit_of(graph_block(graph, block));
		block = step_block_id(steps[i]);
		uint64_t to = graph_block(graph, block)->address;
		*event = (struct hwt_event){exit->kind, exit->flags, time,  exit->from,
					    to,		0,	     thread};
		event += step_is_taken(steps[i]) & !!(event->kind & kinds);
	}
	reader->count = event - reader->events;
	stream->track.next_step += count;
	stream->block = graph_block(graph, block);
	stream->ran = 0;
}

static void take_time(struct stream *stream, const struct mark *mark)
{
	/* Only an estimate can set the time back. */
	uint64_t least = mark->kind == MARK_TIME || !mark->time.ns ? stream->time.ns : 0;

	stream->time = (struct trace_time){mark->time.order, MAX(mark->time.ns, least)};
}

static void take_context(struct event_reader *reader, struct stream *stream,
			 const struct context *context)
{
	stream->thread = known_threads_get(reader->threads, context);
	reader->out_of_memory |= !stream->thread;
}

static struct hwt_event event_of(const struct mark *mark)
{
	if (mark->kind == MARK_BRANCH)
		return (struct hwt_event){kind_of(mark->flags), flags_of(mark->flags),
					  .from = mark->from, .to = mark->to};
	if (mark->kind == MARK_FAULT)
		return (struct hwt_event){HWT_GAP, .from = mark->fault.ip,
					  .value = gap_of(mark->subkind)};
	if (mark->kind == MARK_GAP || mark->kind == MARK_LOSS)
		return (struct hwt_event){HWT_GAP, .value = HWT_GAP_LOST};
	if (mark->kind == MARK_EVENT && mark->subkind == EVENT_PTWRITE)
		return (struct hwt_event){HWT_PTWRITE, .from = mark->from, .value = mark->payload};
	return (struct hwt_event){0};
}

static void take_mark(struct event_reader *reader, const struct mark *mark)
{
	struct stream *stream = reader->current;

	run_to(reader, mark->ran);
	add(reader, event_of(mark));
	if (mark->kind == MARK_TIME || mark->kind == MARK_ESTIMATE)
		take_time(stream, mark);
	if (mark->kind == MARK_CONTEXT)
		take_context(reader, stream, &mark->context);
	if (mark->kind == MARK_BRANCH || mark->kind == MARK_MOVE || mark->kind == MARK_MISSTEP) {
		stream->block = graph_block(reader->session->graph, mark->block);
		stream->ran = 0;
	}
	stream->track.next_mark++;
}

static struct hwt_error *read_on(struct event_reader *reader)
{
	struct track *track = &reader->current->track;

	if (track->is_last) {
		reader->current = NULL;
		return NULL;
	}
	struct hwt_error *error = track_read_on(track);
	reader->out_of_memory |=
		!vector_extend_to(&reader->exits, graph_block_count(reader->session->graph));
	return error;
}

/* True if another stream is further behind, and this one waits for its turn. */
static bool gives_way(struct event_reader *reader)
{
	struct stream *stream = reader->current;
	struct turns *turns = &reader->turns;

	if (!turns->count || stream->time.order <= turns->heap[0].order)
		return false;
	turns_add(turns, (struct turn){stream->time.order, stream - reader->streams});
	reader->current = NULL;
	return true;
}

/* Comes before anything that makes an event. */
static struct hwt_error *ensure_time(struct event_reader *reader)
{
	struct stream *stream = reader->current;

	if (likely(stream->time.ns) || stream->has_sought_time ||
	    !reader->session->decoder->has_fine_time)
		return NULL;
	stream->has_sought_time = true;
	return session_first_time(reader->session, stream->track.clip.stream, &stream->time.ns);
}

static struct hwt_error *come_to_mark(struct event_reader *reader, const struct mark *mark)
{
	struct stream *stream = reader->current;

	if (mark_may_change_thread(mark)) {
		if (track_must_see_further(&stream->track))
			return read_on(reader);
		const struct trace_time *time = track_coming_time(&stream->track);
		if (time)
			stream->time = (struct trace_time){time->order,
							   time->ns ? time->ns : stream->time.ns};
		if (gives_way(reader))
			return NULL;
	}

	struct hwt_error *error = unlikely(!stream->time.ns) && (mark->ran || event_of(mark).kind)
					  ? ensure_time(reader)
					  : NULL;
	take_mark(reader, mark);
	gives_way(reader);
	return error;
}

static struct hwt_error *advance(struct event_reader *reader)
{
	struct stream *stream = reader->current;
	const struct track *track = &stream->track;
	const struct mark *mark = track->next_mark < track->batch.marks.count
					  ? &track->batch.marks.items[track->next_mark]
					  : NULL;
	size_t steps = (mark ? mark->position : track->batch.steps.count) - track->next_step;

	if (!steps)
		return mark ? come_to_mark(reader, mark) : read_on(reader);

	struct hwt_error *error = ensure_time(reader);
	run_to(reader, stream->block->instructions);
	take_steps(reader, reader->kinds & HWT_INSTRUCTION ? 1 : MIN(steps, ENOUGH_EVENTS));
	return error;
}

struct hwt_error *event_reader_next(struct event_reader *reader, const struct hwt_event **events,
				    size_t *count)
{
	struct hwt_error *error = NULL;

	reader->count = 0;
	while (!error && !reader->out_of_memory && reader->count < ENOUGH_EVENTS &&
	       (reader->current || reader->turns.count)) {
		if (!reader->current)
			reader->current = &reader->streams[turns_take(&reader->turns).stream];
		error = advance(reader);
	}
	if (!error && reader->out_of_memory)
		error = error_no_memory();
	*events = reader->events;
	*count = error ? 0 : reader->count;
	return error;
}

struct event_reader *event_reader_new(struct session *session, struct known_threads *threads,
				      uint32_t kinds)
{
	size_t count = session->decoder->stream_count;
	struct context nobody = {history_task(session->history, -1, -1, 0), -1};
	struct event_reader *reader = calloc(1, sizeof(*reader));
	if (!reader)
		return NULL;

	reader->session = session;
	reader->threads = threads;
	reader->kinds = kinds;
	reader->streams = calloc(count + 1, sizeof(*reader->streams));
	reader->turns.heap = calloc(count + 1, sizeof(*reader->turns.heap));
	if (!reader->streams || !reader->turns.heap) {
		event_reader_free(reader);
		return NULL;
	}
	for (size_t i = 0; i < count; i++) {
		struct stream *stream = &reader->streams[i];
		track_init(&stream->track, session, i);
		stream->block = graph_nowhere(session->graph);
		take_context(reader, stream, &nobody);
		turns_add(&reader->turns, (struct turn){0, i});
	}
	return reader;
}

void event_reader_free(struct event_reader *reader)
{
	if (!reader)
		return;

	for (size_t i = 0; reader->streams && i < reader->session->decoder->stream_count; i++)
		track_free(&reader->streams[i].track);
	vector_free(&reader->exits);
	free(reader->streams);
	free(reader->turns.heap);
	free(reader);
}
