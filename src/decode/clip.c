#include "decode/clip.h"

/* A place in `whole`. */
struct position {
	size_t step, mark;
};

void clip_init(struct clip *clip, struct session *session, size_t stream)
{
	*clip = (struct clip){
		.session = session, .stream = stream, .block = graph_nowhere(session->graph)};
	flow_writer_init(&clip->flow, session->graph);
	if (session->windows.count)
		clip->ns = clip->first_ns = session->first_times[stream];
}

void clip_free(struct clip *clip)
{
	batch_free(&clip->whole);
	batch_free(&clip->ahead);
}

static bool has_sparse_time(const struct clip *clip)
{
	return clip->session->decoder->has_sparse_time;
}

static const struct batch *look_ahead(struct clip *clip)
{
	if (!clip->has_ahead && !clip->error)
		clip->error = session_next_batch(clip->session, clip->stream, &clip->ahead);
	clip->has_ahead = true;
	return &clip->ahead;
}

/* Brings a clock to a range of so many instructions, and returns the time that it then has. */
static uint64_t time_range(struct clip *clip, struct range_clock *clock, struct position at,
			   unsigned instructions)
{
	if (clock->state == CLOCK_ADRIFT) {
		struct stamp_search search = {.broken_at = clock->broken_at};
		stamp_search_batch(&search, &clip->whole, at.step, at.mark);
		if (search.outcome == STAMP_SOUGHT)
			stamp_search_batch(&search, look_ahead(clip), 0, 0);
		range_clock_settle(clock, &search);
	} else if (instructions) {
		range_clock_pass(clock, instructions);
	}

	uint64_t ns = clip->session->decoder->order_is_time ? clock->order : clock->estimate.ns;
	return ns ? ns : clip->first_ns;
}

static void take_arm_time(struct clip *clip, struct range_clock *clock, struct position at,
			  const struct mark *mark)
{
	if (mark->kind == MARK_TIME)
		time_range(clip, clock, at, 0);
	if (mark->kind == MARK_TIME || mark->kind == MARK_ESTIMATE ||
	    mark->kind == MARK_CLOCK_BREAK)
		range_clock_take(clock, mark);
}

/* On Arm a branch has the time of the range that it leads to, which begins at `at`. */
static uint64_t time_of_branch(struct clip *clip, struct position at, const struct block *target)
{
	struct range_clock clock = clip->clock;
	unsigned instructions = target->instructions;

	if (!has_sparse_time(clip))
		return clip->ns;
	for (; at.mark < clip->whole.marks.count; at.mark++) {
		const struct mark *mark = &clip->whole.marks.items[at.mark];
		if (mark->position != at.step)
			break;
		if (mark->ran || mark->kind == MARK_BRANCH || mark->kind == MARK_FAULT) {
			instructions = mark->ran;
			break;
		}
		take_arm_time(clip, &clock, at, mark);
	}
	return time_range(clip, &clock, at, instructions);
}

static bool is_wanted(const struct clip *clip, uint64_t ns)
{
	return windows_hold(&clip->session->windows, ns) &&
	       selection_takes(&clip->session->selection, &clip->context);
}

/*
 * Outside the windows the streams have no order, so a context from there could reach a reader in
 * the middle of what its thread did earlier.
 */
static void pass_context(struct clip *clip, uint64_t ns)
{
	if (likely(!clip->owes_context) || !windows_hold(&clip->session->windows, ns))
		return;
	flow_set_context(&clip->flow, &clip->context);
	clip->owes_context = false;
}

/* Whether what happens at this time is passed on. If so, its context has been. */
static bool admit(struct clip *clip, uint64_t ns)
{
	pass_context(clip, ns);
	return is_wanted(clip, ns);
}

/* The timestamps around a short window can all lie outside it. */
static void pass_time(struct clip *clip, uint64_t ns)
{
	if (ns > clip->passed_ns)
		flow_mark(&clip->flow, MARK_TIME)->time = (struct trace_time){clip->order, ns};
}

/* As admit(), for a branch. A trace begin comes with a time of its own. */
static bool admit_branch(struct clip *clip, uint64_t ns, uint32_t flags)
{
	if (!admit(clip, ns))
		return false;
	if (unlikely(!clip->is_inside) && !(flags & BRANCH_TRACE_BEGIN))
		pass_time(clip, ns);
	return true;
}

static void go_inside(struct clip *clip)
{
	struct flow_writer *flow = &clip->flow;
	struct block *block = graph_block(flow->graph, clip->block->id);

	if (clip->ran) {
		block = flow_find(flow, block_address_of(block, clip->ran), block->isa);
		graph_read(flow->graph, flow->space, block);
	}
	pass_time(clip, clip->ns);
	flow_move(flow, block);
	clip->skipped = clip->ran;
	clip->is_inside = true;
}

static void go_outside(struct clip *clip)
{
	if (clip->is_inside)
		flow_move(&clip->flow, graph_nowhere(clip->flow.graph));
	clip->is_inside = false;
}

/* Runs the current block until `count` of its instructions have run. */
static void run_to(struct clip *clip, struct position at, unsigned count)
{
	if (count <= clip->ran)
		return;
	if (has_sparse_time(clip))
		clip->ns = time_range(clip, &clip->clock, at, count - clip->ran);

	if (!admit(clip, clip->ns))
		go_outside(clip);
	else if (!clip->is_inside)
		go_inside(clip);
	if (clip->is_inside)
		clip->flow.ran = count - clip->skipped;
	clip->ran = count;
}

/* `is_inside` says whether the flow has come along. */
static void enter_block(struct clip *clip, const struct block *block, bool is_inside)
{
	if (!is_inside)
		go_outside(clip);
	clip->block = block;
	clip->ran = clip->skipped = 0;
	clip->is_inside = is_inside;
}

static void take_step(struct clip *clip, struct position at)
{
	step_t step = clip->whole.steps.items[at.step];
	const struct block *block = clip->block;
	struct block *next = graph_block(clip->flow.graph, step_block_id(step));

	run_to(clip, at, block->instructions);
	at.step++;
	bool wanted = step_is_taken(step) ? admit_branch(clip, time_of_branch(clip, at, next), 0)
					  : clip->is_inside;
	if (wanted && clip->is_inside)
		flow_step(&clip->flow, next, step_is_taken(step));
	else if (wanted)
		flow_branch(&clip->flow, block_last_address(block), next->address,
			    block_flags(block), next);
	enter_block(clip, next, wanted);
}

static struct mark *copy_mark(struct clip *clip, const struct mark *mark)
{
	struct mark *copy = flow_mark(&clip->flow, mark->kind), place = *copy;

	*copy = *mark;
	copy->position = place.position;
	copy->ran = place.ran;
	if (mark_has_time(mark))
		copy->instructions = flow_instructions(&clip->flow);
	return copy;
}

static void take_leave(struct clip *clip, struct position at, const struct mark *mark)
{
	struct flow_writer *flow = &clip->flow;
	struct block *next = graph_block(flow->graph, mark->block);

	at.mark++;
	bool wanted = mark->kind == MARK_BRANCH
			      ? admit_branch(clip, time_of_branch(clip, at, next), mark->flags)
			      : clip->is_inside;
	if (wanted) {
		copy_mark(clip, mark);
		flow->instructions += flow->ran;
		flow->block = next;
		flow->ran = 0;
	}
	enter_block(clip, next, wanted);
}

static void take_time(struct clip *clip, struct position at, const struct mark *mark)
{
	if (has_sparse_time(clip))
		take_arm_time(clip, &clip->clock, at, mark);
	if (!mark_has_time(mark))
		return;

	clip->order = mark->time.order;
	/* As for samples, only an estimate can set the time back. */
	if (!has_sparse_time(clip))
		clip->ns = mark->kind == MARK_TIME ? MAX(clip->ns, mark->time.ns) : mark->time.ns;
	if (!windows_hold(&clip->session->windows, mark->time.ns))
		return;

	/* What is not selected has no time, but keeps its place among the streams. */
	clip->passed_ns = is_wanted(clip, mark->time.ns) ? mark->time.ns : 0;
	copy_mark(clip, mark)->time.ns = clip->passed_ns;
}

static void take_mark(struct clip *clip, struct position at, const struct mark *mark)
{
	run_to(clip, at, mark->ran);

	switch (mark->kind) {
	case MARK_MOVE:
	case MARK_MISSTEP:
	case MARK_BRANCH:
		take_leave(clip, at, mark);
		break;
	case MARK_TIME:
	case MARK_ESTIMATE:
	case MARK_CLOCK_BREAK:
		take_time(clip, at, mark);
		break;
	case MARK_CONTEXT:
		clip->context = mark->context;
		clip->flow.space = mark->context.task.space;
		clip->owes_context = true;
		pass_context(clip, clip->ns);
		break;
	default:
		/* Where no code is found, no range brings the time up to the clock. */
		if (mark->kind == MARK_FAULT && has_sparse_time(clip))
			clip->ns = time_range(clip, &clip->clock, at, 0);
		if (admit(clip, clip->ns))
			copy_mark(clip, mark);
		break;
	}
}

static void take_batch(struct clip *clip)
{
	const struct batch *whole = &clip->whole;

	for (struct position at = {0};; at.step++) {
		for (; at.mark < whole->marks.count &&
		       whole->marks.items[at.mark].position == at.step;
		     at.mark++)
			take_mark(clip, at, &whole->marks.items[at.mark]);
		if (at.step == whole->steps.count)
			return;
		take_step(clip, at);
	}
}

/* False at the end. */
static bool read_batch(struct clip *clip)
{
	struct batch read = clip->whole;

	clip->whole = *look_ahead(clip);
	clip->ahead = read;
	clip->has_ahead = false;
	return !clip->error && !batch_is_empty(&clip->whole);
}

struct hwt_error *clip_next_batch(struct clip *clip, struct batch *batch)
{
	struct session *session = clip->session;

	if (!session->windows.count && selection_takes_all(&session->selection))
		return session_next_batch(session, clip->stream, batch);
	if (!flow_begin_batch(&clip->flow, batch))
		return error_no_memory();

	while (batch_is_empty(batch) && read_batch(clip))
		take_batch(clip);
	batch->is_warm_up = clip->whole.is_warm_up;
	return clip->error ? clip->error : flow_end_batch(&clip->flow);
}
