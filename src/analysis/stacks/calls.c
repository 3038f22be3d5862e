#include "analysis/stacks/calls.h"

#include <string.h>

#include "analysis/stacks/stack.h"
#include "decode/merge.h"

/*
 * What following calls asks of every block that it passes, in arrays by the block's id. They spare
 * it the blocks themselves and the symbol tables.
 */

enum {
	/* The block ends in a call or a return. */
	SUMMARY_CALLS_OR_RETURNS = 1
};

/* All that it takes to tell that a step leaves the stack alone. */
struct block_summary {
	/* Its function's index plus one, above the bit for calls and returns. 0 if unknown. */
	uint32_t key;
	uint32_t instructions;
};

struct call_block_info {
	const struct graph *graph;
	struct functions *functions;
	VECTOR(struct block_summary) summaries;
	/* A block's entry is valid once call_block_summary() has been asked about it. */
	VECTOR(struct arrival) arrivals;
};

static inline bool step_can_change_stack(struct block_summary from, struct block_summary to)
{
	return from.key != (to.key & ~SUMMARY_CALLS_OR_RETURNS);
}

/* Makes room for the blocks of the batches so far. False when memory runs out. */
static bool call_block_info_cover(struct call_block_info *info)
{
	size_t count = graph_block_count(info->graph);

	return vector_extend_to(&info->summaries, count) &&
	       vector_extend_to(&info->arrivals, count);
}

static void call_block_info_free(struct call_block_info *info)
{
	vector_free(&info->summaries);
	vector_free(&info->arrivals);
}

/* A block can be arrived at before it has been read, so its summary is kept only once it has. */
static struct block_summary call_block_info_fill(struct call_block_info *info, uint32_t id)
{
	const struct block *block = graph_block(info->graph, id);
	struct arrival *arrival = &info->arrivals.items[id];

	*arrival = (struct arrival){.block = block, .address = block->address};
	arrival->function = functions_holding(info->functions, block, &arrival->is_entry);
	if (!arrival->function)
		return (struct block_summary){0};

	struct block_summary summary = {.key = (arrival->function->index + 1) << 1};
	if (!block_is_read(block))
		return summary;
	arrival->size = block->size;
	arrival->kind = block->kind;
	summary.instructions = block->instructions;
	if (block_flags(block) & (BRANCH_CALL | BRANCH_RETURN))
		summary.key |= SUMMARY_CALLS_OR_RETURNS;
	return info->summaries.items[id] = summary;
}

/* Its key is 0 when memory runs out. */
static inline struct block_summary call_block_summary(struct call_block_info *info, uint32_t id)
{
	struct block_summary summary = info->summaries.items[id];
	return likely(summary.key) ? summary : call_block_info_fill(info, id);
}

/*
 * The durations of an emulated trace are a model: a nanosecond for each instruction, the time that
 * was really spent in system calls, and nothing for the emulator. This finds the second part. The
 * trace stops for much else too, such as a signal, a fault or the edge of an address filter, and
 * the time until it resumes is then the emulator's.
 */

static bool is_system_call(const struct block *block, const struct mark *mark)
{
	if (mark->flags & BRANCH_SYSTEM)
		return true;

	const struct arch *arch = arch_of_isa(block->isa);
	return !(mark->flags & BRANCH_ASYNC) && block->kind == INSN_INTERRUPT && block->mapping &&
	       arch->interrupts_for_system_call &&
	       arch->interrupts_for_system_call(mapping_code(block->mapping, mark->from));
}

/*
 * What follows a snapshot may be from much later. Arm's trace does not show that, but a snapshot's
 * AUX records bear the time that their thread had reached.
 */
static bool ends_snapshot(const struct recording *recording, const struct call_thread *thread)
{
	const struct sideband_entry *records = recording->sideband.items;
	moment_t at = 0, high = recording->sideband.count;

	while (at < high) {
		moment_t middle = at + (high - at) / 2;
		if (records[middle].time < thread->trace_ns)
			at = middle + 1;
		else
			high = middle;
	}
	for (; at < recording->sideband.count && records[at].time == thread->trace_ns; at++)
		if (recording_record_type(recording, at) == PERF_RECORD_AUX)
			return true;
	return false;
}

/* The trace ends at `mark`, in `block`. If that is for a system call, the thread waits in it. */
static void emulated_time_stop(struct stack *stack, const struct recording *recording,
			       const struct block *block, const struct mark *mark)
{
	bool waits = is_system_call(block, mark) && !(recording->snapshots && mark->ends_fragment &&
						      ends_snapshot(recording, &stack->thread));

	stack->waits_since = waits ? stack->thread.trace_ns : 0;
}

/* Adds any wait, up to `ns`, to the thread's clock. The stack has yet to hear of the arrival. */
static void emulated_time_resume(struct stack *stack, const struct recording *recording,
				 const struct arrival *arrival, uint64_t ns)
{
	struct call_thread *thread = &stack->thread;
	uint64_t since = stack->waits_since;
	int32_t tid = thread->context.task.tid;

	stack->waits_since = 0;
	/* A thread that turns up elsewhere has run while tracing was disabled. */
	if (!since || ns < since || !stack_expects(stack, arrival))
		return;
	thread->now.ns += ns - since + emulation_log_waited(recording, tid, ns) -
			  emulation_log_waited(recording, tid, since);
}

/* A count of steps since the start of a stretch, and below it that of their instructions. */
typedef uint32_t progress_t;

enum {
	STRETCH_STEPS = 512,
	ONE_STEP = 2 * STRETCH_STEPS * BLOCK_MAX_INSTRUCTIONS,
};

struct stream {
	struct cursor cursor;
	/* NULL until the flow has a context. */
	struct stack *stack;
	/* The stack does not know yet that its thread is at this block. */
	bool has_arrived;
	/* When the trace last began. The time can have moved on before any code is seen to run. */
	uint64_t began_ns;
};

struct follower {
	struct calls *calls;
	struct session *session;
	struct call_observer *observer;
	struct call_block_info info;
	forks_t forks;
	bool is_timed, counts_system_calls;
	bool out_of_memory;
	struct stream_merge merge;
};

/* NULL when memory runs out. It lasts until the next batch. */
static const struct arrival *find_arrival(struct follower *follower, uint32_t id)
{
	if (call_block_summary(&follower->info, id).key)
		return &follower->info.arrivals.items[id];
	follower->out_of_memory = true;
	return NULL;
}

static ALWAYS_INLINE void set_time(const struct follower *follower, struct stack *stack,
				   uint64_t ns, uint64_t window_start)
{
	if (ns > stack->thread.trace_ns && follower->is_timed) {
		stack->thread.trace_ns = ns;
		if (!follower->counts_system_calls)
			stack->thread.now.ns = ns;
		stack->window_start = window_start;
	}
}

static void bring_up_to_time(const struct follower *follower, const struct stream *stream)
{
	set_time(follower, stream->stack, stream->cursor.stamp_ns,
		 cursor_window_start(&stream->cursor));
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

static ALWAYS_INLINE void take_step(struct stack *stack, const struct arrival *from,
				    const struct arrival *to, bool is_taken)
{
	if (unlikely(!is_taken))
		stack_jump(stack, to, false);
	else if (from->kind == INSN_RETURN)
		stack_return(stack, to);
	else if (from->kind == INSN_CALL || from->kind == INSN_INDIRECT_CALL)
		stack_call(stack, to, from->address + from->size);
	else if (from->kind == INSN_JUMP || from->kind == INSN_INDIRECT_JUMP)
		stack_jump(stack, to, from->kind == INSN_INDIRECT_JUMP);
	else
		take_branch(stack, to, block_flags(from->block), from->address + from->size,
			    instruction_is_indirect(from->kind));
}

static bool skips_time(const struct follower *follower, const struct stream *stream)
{
	const windows_t *windows = &follower->session->windows;
	uint64_t from = stream->stack->thread.trace_ns;

	return from && from < stream->cursor.stamp_ns &&
	       windows_overlap(windows, from, stream->cursor.stamp_ns) <
		       stream->cursor.stamp_ns - from;
}

static NEVER_INLINE void come_into_sight(struct follower *follower, struct stream *stream)
{
	struct stack *stack = stream->stack;
	const struct arrival *arrival;

	if (!stream->cursor.stamp_ns)
		cursor_assume_time(&stream->cursor);
	if (stack->ran_elsewhere || skips_time(follower, stream))
		stack_forget(stack);
	bring_up_to_time(follower, stream);
	if ((arrival = find_arrival(follower, stream->cursor.block->id))) {
		if (follower->counts_system_calls)
			emulated_time_resume(stack, follower->session->recording, arrival,
					     stream->began_ns);
		if (!stack->thread.now.instructions && !stack->thread.frames.count)
			forks_inherit(&follower->forks, stack, arrival->address);
		stack_come_back(stack, arrival);
	}
	stream->has_arrived = true;
}

/* Only once code runs, as a trace can begin and end again without any. */
static void arrive(struct follower *follower, struct stream *stream)
{
	if (likely(stream->has_arrived))
		bring_up_to_time(follower, stream);
	else
		come_into_sight(follower, stream);
}

struct stretch {
	progress_t length;
	/* After each of the steps that can change the stack. */
	progress_t *end, crossings[STRETCH_STEPS];
	/* If steps have times: the latest offset by each of those, or 0. */
	uint32_t times[STRETCH_STEPS];
};

/*
 * Finds the steps that can change the stack. Doing that in a pass of its own needs no branch that
 * would be hard to predict. It stops before a new block, so that functions are numbered as met.
 */
static ALWAYS_INLINE void survey_with(struct stretch *stretch, const struct block_summary *known,
				      struct block_summary from, struct block_summary to,
				      const step_t *steps, size_t count, const uint32_t *times)
{
	const step_t *stop = steps + count;
	uint32_t time = 0;
	progress_t progress = 0, *end = stretch->crossings;

	do {
		progress += ONE_STEP + from.instructions;
		*end = progress;
		if (times) {
			time = MAX(time, *times);
			times++;
			stretch->times[end - stretch->crossings] = time;
		}
		end += step_can_change_stack(from, to);
		from = to;
	} while (++steps < stop && likely((to = known[step_block_id(*steps)]).key));
	stretch->length = progress;
	stretch->end = end;
}

static NEVER_INLINE void survey(struct stretch *stretch, const struct block_summary *known,
				struct block_summary from, struct block_summary to,
				const step_t *steps, size_t count, const uint32_t *times)
{
	if (times)
		survey_with(stretch, known, from, to, steps, count, times);
	else
		survey_with(stretch, known, from, to, steps, count, NULL);
}

static ALWAYS_INLINE void take_crossings(const struct follower *follower, struct stream *stream,
					 const struct stretch *stretch, const step_t *steps,
					 uint64_t time_base)
{
	const struct arrival *arrivals = follower->info.arrivals.items;
	const struct timebase *timebase = &follower->session->decoder->timebase;
	struct stack *stack = stream->stack;
	uint64_t start = stack->thread.now.instructions - stream->cursor.ran;

	for (const progress_t *at = stretch->crossings, *end = stretch->end; at < end; at++) {
		size_t count = *at / ONE_STEP;
		uint32_t from = likely(count > 1) ? step_block_id(steps[count - 2])
						  : stream->cursor.block->id;
		step_t step = steps[count - 1];

		if (time_base && likely(stretch->times[at - stretch->crossings])) {
			uint64_t ns = timebase_ns(
				timebase, time_base + stretch->times[at - stretch->crossings]);
			bool lags = stream->cursor.is_sparse && ns > stack->thread.trace_ns;
			set_time(follower, stack, ns,
				 lags ? cursor_step_window_start(&stream->cursor, count) : ns);
		}
		stack->thread.now.instructions = start + *at % ONE_STEP;
		take_step(stack, &arrivals[from], &arrivals[step_block_id(step)],
			  step_is_taken(step));
	}
	stack->thread.now.instructions = start + stretch->length % ONE_STEP;
}

/* Returns how many of the steps it took. 0 when memory runs out. */
static size_t follow_stretch(struct follower *follower, struct stream *stream, const step_t *steps,
			     size_t count)
{
	struct call_block_info *info = &follower->info;
	struct block_summary from = call_block_summary(info, stream->cursor.block->id);
	struct block_summary to = call_block_summary(info, step_block_id(steps[0]));
	struct stretch stretch;

	if (!from.key || !to.key)
		return 0;

	struct step_times times = cursor_step_times(&stream->cursor);
	survey(&stretch, info->summaries.items, from, to, steps, MIN(count, STRETCH_STEPS),
	       times.base ? times.offsets : NULL);
	if (times.base)
		take_crossings(follower, stream, &stretch, steps, times.base);
	else
		take_crossings(follower, stream, &stretch, steps, 0);
	return stretch.length / ONE_STEP;
}

static void follow_steps(struct follower *follower, struct stream *stream)
{
	struct cursor *cursor = &stream->cursor;

	arrive(follower, stream);
	do {
		size_t taken =
			follow_stretch(follower, stream, cursor->steps, cursor_step_count(cursor));
		if (unlikely(!taken)) {
			follower->out_of_memory = true;
			return;
		}
		cursor_pass_steps(cursor, taken);
		if (cursor_step_times(cursor).base)
			bring_up_to_time(follower, stream);
	} while (cursor_step_count(cursor));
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

	/* A program that runs itself again can get the very same mappings. */
	if (was && stack->is_away && follower->is_timed && old->comm != task->comm &&
	    history_is_name_from_exec(follower->session->history, task->comm))
		return true;
	if (!was || old->space == task->space)
		return false;

	const struct mapping *is =
		history_mapping(follower->session->history, task->space, stack->anchor->address);
	return is != was && (!is || is->image != was->image || old->comm != task->comm);
}

static void take_context(struct follower *follower, struct stream *stream,
			 const struct context *context)
{
	struct stack *stack = find_stack(follower, context, stream->cursor.stream);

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

static uint64_t return_address_of(const struct stream *stream, const struct mark *mark)
{
	const struct block *block = stream->cursor.block;

	if (mark->subkind == BRANCH_BY_EXCEPTION)
		return mark->payload;
	return mark->ran && mark->ran == block->instructions ? block_end(block) : mark->from;
}

/* A mark's flags can call any indirect branch at the end a return. */
static bool ends_at_return(const struct stream *stream, const struct mark *mark)
{
	return (mark->flags & BRANCH_RETURN) && stream->cursor.block->kind == INSN_RETURN;
}

static void take_trace_end(struct follower *follower, struct stream *stream,
			   const struct mark *mark)
{
	const struct arrival *arrival;
	uint64_t return_address = return_address_of(stream, mark);

	/* It leaves an address filter's range, and the stack shows where to. */
	if (mark->to && !(mark->flags & (BRANCH_ASYNC | BRANCH_SYSTEM | BRANCH_INTERRUPT)) &&
	    (arrival = find_arrival(follower, mark->block))) {
		take_branch(stream->stack, arrival, mark->flags, return_address, false);
		stack_go_away(stream->stack, 0);
	} else if (ends_at_return(stream, mark)) {
		stack_return_away(stream->stack);
	} else {
		stack_go_away(stream->stack, return_address);
		forks_note(&follower->forks, stream->stack);
		if (follower->counts_system_calls)
			emulated_time_stop(stream->stack, follower->session->recording,
					   stream->cursor.block, mark);
	}
}

static void take_branch_mark(struct follower *follower, struct stream *stream,
			     const struct mark *mark)
{
	const struct arrival *arrival;

	if (!stream->stack)
		return;
	/* An interrupt can come before the first instruction. */
	if (stream->has_arrived || (!(mark->flags & (BRANCH_TRACE_BEGIN | BRANCH_TRACE_END)) &&
				    stream->cursor.block->address))
		arrive(follower, stream);
	if (stream->has_arrived && (mark->flags & BRANCH_TRACE_END))
		take_trace_end(follower, stream, mark);
	else if (stream->has_arrived && (mark->flags & BRANCH_TRACE_BEGIN))
		stack_lose(stream->stack);
	else if (stream->has_arrived && (arrival = find_arrival(follower, mark->block)))
		take_branch(stream->stack, arrival, mark->flags, return_address_of(stream, mark),
			    true);
	/* That is how the recorder marks the end of a system call while tracing is disabled. */
	else if (follower->counts_system_calls && (mark->flags & BRANCH_TRACE_END) &&
		 (arrival = find_arrival(follower, stream->cursor.block->id)))
		emulated_time_resume(stream->stack, follower->session->recording, arrival,
				     stream->began_ns);
	if (mark->flags & BRANCH_TRACE_BEGIN)
		stream->began_ns = stream->cursor.stamp_ns;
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
	if (observer->gap && thread->frames.count)
		observer->gap(observer, thread,
			      &(struct call_gap){mark->subkind, thread->now, thread->now,
						 mark->fault.ip});
}

static void take_gap(struct stream *stream)
{
	lose_sight(stream);
	if (stream->stack)
		stream->stack->waits_since = 0;
}

static bool stays_in_place(const struct follower *follower, const struct stream *stream,
			   const struct mark *mark)
{
	return graph_block(follower->session->graph, mark->block)->address ==
	       block_address_of(stream->cursor.block, mark->ran);
}

/* Runs the current block up to the next mark. */
static ALWAYS_INLINE void run_to_mark(struct follower *follower, struct stream *stream)
{
	const struct cursor *cursor = &stream->cursor;

	if (cursor->mark->ran > cursor->ran) {
		arrive(follower, stream);
		stream->stack->thread.now.instructions += cursor->mark->ran - cursor->ran;
	}
}

static void take_mark(struct follower *follower, struct stream *stream, const struct mark *mark)
{
	if (mark->kind == MARK_CONTEXT)
		take_context(follower, stream, &mark->context);
	else if (mark->kind == MARK_FAULT && stream->stack)
		take_fault(follower, stream, mark);
	else if (mark->kind == MARK_BRANCH)
		take_branch_mark(follower, stream, mark);
	else if (mark->kind == MARK_GAP)
		take_gap(stream);
	else if (mark->kind == MARK_MOVE && !stays_in_place(follower, stream, mark))
		lose_sight(stream);
}

/* False if it stops to wait for its turn. */
static bool follow_batch(struct follower *follower, struct stream *stream)
{
	struct cursor *cursor = &stream->cursor;

	for (enum cursor_item item; !follower->out_of_memory && (item = cursor_peek(cursor));) {
		if (item == CURSOR_STEPS) {
			follow_steps(follower, stream);
			continue;
		}
		if (item == CURSOR_MARK && stream_merge_gives_way_to_thread(&follower->merge))
			return false;
		run_to_mark(follower, stream);
		if (item == CURSOR_MARK)
			take_mark(follower, stream, cursor->mark);
		cursor_pass_mark(cursor);
	}
	return true;
}

/* False if the decode is to end. */
static bool take_turn(struct follower *follower, struct stream *stream)
{
	while (follow_batch(follower, stream)) {
		follower->out_of_memory |= stream->stack && stream->stack->out_of_memory;
		if (follower->out_of_memory || follower->observer->failed)
			return false;
		if (!cursor_fill(&stream->cursor)) {
			if (stream->stack && stream->has_arrived)
				bring_up_to_time(follower, stream);
			stream_merge_finish(&follower->merge);
			break;
		}
		follower->out_of_memory = !call_block_info_cover(&follower->info);
	}
	return !stream->cursor.error;
}

struct hwt_error *calls_follow(struct calls *calls, struct session *session,
			       struct call_observer *observer)
{
	struct follower follower = {
		.calls = calls,
		.session = session,
		.observer = observer,
		.is_timed = calls_are_timed(session),
		.counts_system_calls = calls->clock == CLOCK_OF_SYSTEM_CALLS,
		.info = {.graph = session->graph, .functions = &calls->functions}};
	struct stream_merge *merge = &follower.merge;
	struct hwt_error *error =
		stream_merge_open(merge, session, sizeof(struct stream), cursor_open);
	struct stream *stream;

	for (size_t i = 0; i < merge->stream_count; i++) {
		stream = stream_merge_at(merge, i);
		stream->cursor.takes_step_times = true;
		stream_merge_wait(merge, &stream->cursor, 0);
	}
	while ((stream = stream_merge_turn(merge)) && take_turn(&follower, stream))
		continue;
	vector_for_each(thread, &calls->threads) {
		stack_clear((struct stack *)*thread, CALL_UNFINISHED);
		follower.out_of_memory |= ((struct stack *)*thread)->out_of_memory;
	}
	forks_free(&follower.forks);
	call_block_info_free(&follower.info);
	error = stream_merge_close(merge, error);
	return error || !follower.out_of_memory ? error : error_no_memory();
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
