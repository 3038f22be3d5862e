#include "analysis/calls.h"

#include "analysis/forks.h"
#include "analysis/stack.h"
#include "flow/track.h"
#include "flow/turns.h"

/* What the hot loop needs of a block. A zeroed one has not been looked at yet. */
struct block_facts {
	/* Its function's index, plus one. */
	uint32_t function;
	uint16_t instructions;
	/* BRANCH_CALL or BRANCH_RETURN, if it ends in one. */
	uint8_t turn;
	bool is_entry;
};

/* A step that can change the stack. */
struct crossing {
	uint32_t step;
	/* Since the start of its stretch. */
	uint32_t instructions;
};

enum {
	STRETCH_STEPS = 512
};

struct stream {
	struct track track;
	/* It has waited for its turn at the next mark. */
	bool has_waited;

	uint32_t block;
	unsigned ran;
	/* NULL until the flow has a context. */
	struct stack *stack;
	/* The stack does not know yet that its thread is at this block. */
	bool has_arrived;
	struct trace_time time;
	uint64_t earlier_ns;
};

struct follower {
	struct calls *calls;
	struct session *session;
	struct call_observer *observer;
	VECTOR(struct block_facts) facts;
	forks_t forks;
	struct crossing crossings[STRETCH_STEPS];
	bool out_of_memory;
};

static const struct block *block_of(const struct follower *follower, uint32_t id)
{
	return graph_block(follower->session->graph, id);
}

/* A block can be arrived at before it has been read, so those facts are kept only once it has. */
static struct block_facts learn(struct follower *follower, uint32_t id)
{
	const struct block *block = block_of(follower, id);
	struct block_facts facts = {0};
	const struct function *function =
		functions_holding(&follower->calls->functions, block, &facts.is_entry);

	follower->out_of_memory |= !function;
	facts.function = function ? function->index + 1 : 0;
	if (block_is_read(block)) {
		facts.instructions = block->instructions;
		facts.turn = block_flags(block) & (BRANCH_CALL | BRANCH_RETURN);
		follower->facts.items[id] = facts;
	}
	return facts;
}

static ALWAYS_INLINE struct block_facts facts_of(struct follower *follower, uint32_t id)
{
	struct block_facts facts = follower->facts.items[id];
	return likely(facts.function) ? facts : learn(follower, id);
}

/* False when memory runs out. */
static ALWAYS_INLINE bool find_arrival(struct follower *follower, uint32_t id,
				       struct arrival *arrival)
{
	struct block_facts facts = facts_of(follower, id);
	const struct block *block = block_of(follower, id);

	if (facts.function)
		*arrival = (struct arrival){
			block, block->address,
			follower->calls->functions.all.items[facts.function - 1], facts.is_entry};
	return facts.function;
}

static void bring_up_to_time(const struct follower *follower, const struct stream *stream)
{
	struct stack *stack = stream->stack;

	if (stream->time.ns > stack->thread.now.ns && calls_are_timed(follower->session)) {
		stack->thread.now.ns = stream->time.ns;
		/* `script` shows Arm's branches one timestamp early. */
		stack->window_start = follower->session->decoder->by_ranges ? stream->earlier_ns
									    : stream->time.ns;
	}
}

static void take_branch(struct stack *stack, const struct arrival *arrival, uint32_t flags,
			uint64_t return_address, bool is_indirect)
{
	bool is_trap =
		flags & (BRANCH_SYSTEM | BRANCH_INTERRUPT | BRANCH_VM_ENTRY | BRANCH_VM_EXIT);

	if ((flags & BRANCH_RETURN) || (flags & BRANCH_VM_EXIT))
		(is_trap ? stack_return_from_trap : stack_return)(stack, arrival);
	else if (flags & BRANCH_CALL)
		(is_trap ? stack_trap : stack_call)(stack, arrival, return_address);
	else
		stack_jump(stack, arrival, is_indirect);
}

static void take_step(struct follower *follower, struct stack *stack, uint32_t from, step_t step)
{
	const struct block *block = block_of(follower, from);
	struct arrival arrival;

	if (!find_arrival(follower, step_block_id(step), &arrival))
		return;
	if (!step_is_taken(step))
		stack_jump(stack, &arrival, false);
	else if (block->kind == INSN_RETURN)
		stack_return(stack, &arrival);
	else if (block->kind == INSN_CALL || block->kind == INSN_INDIRECT_CALL)
		stack_call(stack, &arrival, block_end(block));
	else
		take_branch(stack, &arrival, block_flags(block), block_end(block),
			    instruction_is_indirect(block->kind));
}

static bool skips_time(const struct follower *follower, const struct stream *stream)
{
	const windows_t *windows = &follower->session->windows;
	uint64_t from = stream->stack->thread.now.ns;

	return from && from < stream->time.ns &&
	       windows_overlap(windows, from, stream->time.ns) < stream->time.ns - from;
}

/* Only once code runs, as a trace can begin and end again without any. */
static void arrive(struct follower *follower, struct stream *stream)
{
	struct arrival arrival;

	if (!stream->has_arrived && (stream->stack->ran_elsewhere || skips_time(follower, stream)))
		stack_forget(stream->stack);
	bring_up_to_time(follower, stream);
	if (!stream->has_arrived && find_arrival(follower, stream->block, &arrival)) {
		if (!stream->stack->thread.now.instructions && !stream->stack->thread.frames.count)
			forks_inherit(&follower->forks, stream->stack, arrival.address);
		stack_come_back(stream->stack, &arrival);
	}
	stream->has_arrived = true;
}

/* Two passes, as the first can then do without a branch that would be hard to predict. */
static void follow_stretch(struct follower *follower, struct stream *stream, const step_t *steps,
			   uint32_t count)
{
	struct crossing *crossings = follower->crossings, *end = crossings;
	const struct block_facts *known = follower->facts.items;
	struct block_facts facts = facts_of(follower, stream->block);
	uint32_t instructions = 0;

	for (uint32_t i = 0; i < count; i++) {
		struct block_facts next = known[step_block_id(steps[i])];
		/* A new block begins a stretch, so that functions are numbered as they are met. */
		if (unlikely(!next.function && i)) {
			count = i;
			break;
		}
		if (unlikely(!next.function))
			next = learn(follower, step_block_id(steps[i]));
		instructions += facts.instructions;
		*end = (struct crossing){i, instructions};
		end += (facts.turn | (facts.function ^ next.function)) != 0;
		facts = next;
	}

	struct stack *stack = stream->stack;
	uint64_t start = stack->thread.now.instructions - stream->ran;
	for (const struct crossing *at = crossings; at < end; at++) {
		stack->thread.now.instructions = start + at->instructions;
		take_step(follower, stack,
			  at->step ? step_block_id(steps[at->step - 1]) : stream->block,
			  steps[at->step]);
	}
	stack->thread.now.instructions = start + instructions;
	stream->block = step_block_id(steps[count - 1]);
	stream->track.next_step += count;
	stream->ran = 0;
}

static void follow_steps(struct follower *follower, struct stream *stream, size_t end)
{
	if (stream->track.next_step == end)
		return;
	arrive(follower, stream);
	while (stream->track.next_step < end) {
		size_t count = MIN(end - stream->track.next_step, (size_t)STRETCH_STEPS);
		follow_stretch(follower, stream,
			       &stream->track.batch.steps.items[stream->track.next_step], count);
	}
}

static struct stack *find_stack(struct follower *follower, const struct context *context,
				size_t stream)
{
	struct calls *calls = follower->calls;
	/* Each CPU has an idle task of its own, and a stream that names no thread has one too. */
	uint64_t place = context->task.tid > 0 ? 0 : stream + 1;
	struct stack *stack = table_get(&calls->threads_by_id, context->task.tid, place);
	if (stack)
		return stack;

	stack = calloc(1, sizeof(*stack));
	if (!stack || !vector_push(&calls->threads, &stack->thread)) {
		free(stack);
		return NULL;
	}
	stack->thread.index = calls->threads.count - 1;
	stack->thread.context = *context;
	stack->observer = follower->observer;
	stack->functions = &calls->functions;
	return table_put(&calls->threads_by_id, context->task.tid, place, stack) ? stack : NULL;
}

/* An exec leaves none of the old mappings, and gives the thread its name anew. */
static bool has_execed(const struct follower *follower, const struct stack *stack,
		       const struct task *task)
{
	const struct task *old = &stack->thread.context.task;
	const struct mapping *was = stack->anchor ? stack->anchor->mapping : NULL;
	if (!was || old->space == task->space)
		return false;

	const struct mapping *is =
		history_mapping(follower->session->history, task->space, stack->anchor->address);
	return is != was && (!is || is->image != was->image || old->comm != task->comm);
}

static void take_context(struct follower *follower, struct stream *stream,
			 const struct context *context)
{
	struct stack *stack = find_stack(follower, context, stream->track.clip.stream);

	follower->out_of_memory |= !stack;
	if (!stack)
		return;
	if (stream->stack && stream->stack != stack && stream->has_arrived)
		stack_go_away(stream->stack, 0);
	stream->has_arrived &= stream->stack == stack;
	stream->stack = stack;
	if (!selection_takes(&follower->session->selection, context)) {
		stack->ran_elsewhere = true;
		return;
	}

	if (!stack->ran_elsewhere && has_execed(follower, stack, &context->task)) {
		bring_up_to_time(follower, stream);
		stack_clear(stack, CALL_UNWOUND);
		stack->anchor = NULL;
		stream->has_arrived = false;
	}
	stack->thread.context = *context;
}

static uint64_t return_address_of(const struct follower *follower, const struct stream *stream,
				  const struct mark *mark)
{
	const struct block *block = block_of(follower, stream->block);

	if (follower->session->decoder->by_ranges && mark->subkind == BRANCH_BY_EXCEPTION)
		return mark->payload;
	return mark->ran && mark->ran == block->instructions ? block_end(block) : mark->from;
}

/* On Arm, the mark's flags call any indirect branch at the end a return. */
static bool ends_at_return(const struct follower *follower, const struct stream *stream,
			   const struct mark *mark)
{
	return (mark->flags & BRANCH_RETURN) &&
	       block_of(follower, stream->block)->kind == INSN_RETURN;
}

static void take_trace_end(struct follower *follower, struct stream *stream,
			   const struct mark *mark)
{
	struct arrival arrival;
	uint64_t return_address = return_address_of(follower, stream, mark);

	/* It leaves an address filter's range, and the stack shows where to. */
	if (mark->to && !(mark->flags & (BRANCH_ASYNC | BRANCH_SYSTEM | BRANCH_INTERRUPT)) &&
	    find_arrival(follower, mark->block, &arrival)) {
		take_branch(stream->stack, &arrival, mark->flags, return_address, false);
		stack_go_away(stream->stack, 0);
	} else if (ends_at_return(follower, stream, mark)) {
		stack_return_away(stream->stack);
	} else {
		stack_go_away(stream->stack, return_address);
		forks_note(&follower->forks, stream->stack);
	}
}

static void take_branch_mark(struct follower *follower, struct stream *stream,
			     const struct mark *mark)
{
	struct arrival arrival;

	if (!stream->stack)
		return;
	/* An interrupt can come before the first instruction. */
	if (stream->has_arrived || (!(mark->flags & (BRANCH_TRACE_BEGIN | BRANCH_TRACE_END)) &&
				    block_of(follower, stream->block)->address))
		arrive(follower, stream);
	if (stream->has_arrived && (mark->flags & BRANCH_TRACE_END))
		take_trace_end(follower, stream, mark);
	else if (stream->has_arrived && (mark->flags & BRANCH_TRACE_BEGIN))
		stack_lose(stream->stack);
	else if (stream->has_arrived && find_arrival(follower, mark->block, &arrival))
		take_branch(stream->stack, &arrival, mark->flags,
			    return_address_of(follower, stream, mark), true);
	stream->has_arrived &= !(mark->flags & (BRANCH_TRACE_BEGIN | BRANCH_TRACE_END));
}

static void lose_sight(struct stream *stream)
{
	if (stream->has_arrived)
		stack_lose(stream->stack);
	stream->has_arrived = false;
}

static void take_fault(struct follower *follower, struct stream *stream, const struct mark *mark)
{
	struct call_observer *observer = follower->observer;
	struct call_thread *thread = &stream->stack->thread;

	lose_sight(stream);
	stream->stack->is_lost = true;
	follower->calls->faults[mark->subkind]++;
	if (observer->gap && thread->frames.count)
		observer->gap(observer, thread,
			      &(struct call_gap){mark->subkind, thread->now, thread->now,
						 mark->fault.ip});
}

static void take_time(struct stream *stream, struct trace_time time)
{
	if (time.ns > stream->time.ns)
		stream->earlier_ns = stream->time.ns ? stream->time.ns : time.ns;
	stream->time = time;
}

static bool stays_in_place(const struct follower *follower, const struct stream *stream,
			   const struct mark *mark)
{
	return block_of(follower, mark->block)->address ==
	       block_address_of(block_of(follower, stream->block), stream->ran);
}

static void take_mark(struct follower *follower, struct stream *stream, const struct mark *mark)
{
	if (mark->ran > stream->ran) {
		arrive(follower, stream);
		stream->stack->thread.now.instructions += mark->ran - stream->ran;
		stream->ran = mark->ran;
	}
	if (mark->kind == MARK_TIME || mark->kind == MARK_ESTIMATE)
		take_time(stream, mark->time);
	else if (mark->kind == MARK_CONTEXT)
		take_context(follower, stream, &mark->context);
	else if (mark->kind == MARK_FAULT && stream->stack)
		take_fault(follower, stream, mark);
	else if (mark->kind == MARK_BRANCH)
		take_branch_mark(follower, stream, mark);
	else if (mark->kind == MARK_GAP ||
		 (mark->kind == MARK_MOVE && !stays_in_place(follower, stream, mark)))
		lose_sight(stream);

	if (mark->kind == MARK_BRANCH || mark->kind == MARK_MOVE || mark->kind == MARK_MISSTEP) {
		stream->block = mark->block;
		stream->ran = 0;
	}
}

/* False if it stops to wait for its turn. It can leave the very end to the next batch. */
static bool follow_batch(struct follower *follower, struct stream *stream, uint64_t limit)
{
	const struct batch *batch = &stream->track.batch;

	for (; stream->track.next_mark < batch->marks.count && !follower->out_of_memory;
	     stream->track.next_mark++) {
		const struct mark *mark = &batch->marks.items[stream->track.next_mark];
		follow_steps(follower, stream, mark->position);
		if (mark_may_change_thread(mark) && !stream->has_waited) {
			if (track_must_see_further(&stream->track))
				return true;
			const struct trace_time *time = track_coming_time(&stream->track);
			if (time)
				take_time(stream, *time);
			stream->has_waited = stream->time.order > limit;
			if (stream->has_waited)
				return false;
		}
		stream->has_waited = false;
		take_mark(follower, stream, mark);
	}
	if (!follower->out_of_memory)
		follow_steps(follower, stream, batch->steps.count);
	return true;
}

/* Sets `*ended`, or else stops past the limit. */
static struct hwt_error *follow_stream(struct follower *follower, struct stream *stream,
				       uint64_t limit, bool *ended)
{
	while (follow_batch(follower, stream, limit)) {
		if (follower->out_of_memory || (stream->stack && stream->stack->out_of_memory))
			return error_no_memory();
		*ended = stream->track.is_last || follower->observer->failed;
		if (*ended)
			break;

		struct hwt_error *error = track_read_on(&stream->track);
		if (error)
			return error;
		if (!vector_extend_to(&follower->facts,
				      graph_block_count(follower->session->graph)))
			return error_no_memory();
	}
	if (*ended && stream->stack && stream->has_arrived)
		bring_up_to_time(follower, stream);
	return NULL;
}

static struct hwt_error *follow_streams(struct follower *follower, struct stream *streams,
					struct turns *turns)
{
	struct hwt_error *error = NULL;

	while (!error && turns->count && !follower->observer->failed) {
		size_t index = turns_take(turns).stream;
		bool ended = false;
		error = follow_stream(follower, &streams[index],
				      turns->count ? turns->heap[0].order : UINT64_MAX, &ended);
		if (!ended)
			turns_add(turns, (struct turn){streams[index].time.order, index});
	}
	vector_for_each(thread, &follower->calls->threads) {
		stack_clear((struct stack *)*thread, CALL_UNFINISHED);
		if (!error && ((struct stack *)*thread)->out_of_memory)
			error = error_no_memory();
	}
	return error;
}

struct hwt_error *calls_follow(struct calls *calls, struct session *session,
			       struct call_observer *observer)
{
	size_t count = session->decoder->stream_count;
	struct follower follower = {.calls = calls, .session = session, .observer = observer};
	struct stream *streams = calloc(count + 1, sizeof(*streams));
	struct turns turns = {.heap = calloc(count + 1, sizeof(struct turn))};
	struct hwt_error *error = error_no_memory();

	if (streams && turns.heap) {
		for (size_t i = 0; i < count; i++) {
			track_init(&streams[i].track, session, i);
			turns_add(&turns, (struct turn){0, i});
		}
		error = follow_streams(&follower, streams, &turns);
		for (size_t i = 0; i < count; i++)
			track_free(&streams[i].track);
	}
	forks_free(&follower.forks);
	vector_free(&follower.facts);
	free(turns.heap);
	free(streams);
	return error;
}

void calls_free(struct calls *calls)
{
	vector_for_each(thread, &calls->threads) {
		stack_free((struct stack *)*thread);
		free(*thread);
	}
	vector_free(&calls->threads);
	table_free(&calls->threads_by_id);
	functions_free(&calls->functions);
}
