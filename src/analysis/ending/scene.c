#include "analysis/ending/scene.h"

enum {
	/* How far back from the end instructions are kept. */
	WATCHED_INSTRUCTIONS = 100000,
	/* Of a deeper stack, only so many are kept at either end. */
	INNER_FRAMES = 96,
	OUTER_FRAMES = 32,
};

struct witness {
	struct departures departures;
	/* The callbacks of those, which number the departures as in the first pass. */
	struct call_observer inner;
	const struct history *history;
	struct scene *scene;

	uint32_t thread;
	const struct departure *departure;
	/* Where the calls and runs end, and the instruction from which they are kept. */
	struct occasion history_end;
	uint64_t history_start;
	bool has_history, has_stray;
	struct scene_run last_run;
	/* So many calls are of a stack that has been left. */
	size_t earlier_calls;
};

static struct site site_at(const struct witness *witness, const struct call_thread *thread,
			   const struct function *function, uint64_t address)
{
	return (struct site){function,
			     history_mapping(witness->history, thread->context.task.space, address),
			     address, .has_address = true};
}

static struct site site_of_last_run(const struct witness *witness, const struct function *function)
{
	const struct scene_run *run = &witness->last_run;

	if (!run->block)
		return (struct site){.function = function};
	return (struct site){run->function, run->block->mapping,
			     block_address_of(run->block, run->end - 1), .has_address = true};
}

/* Where the frame's caller goes on. The mapping is left to be found. */
static struct site site_of_caller(const struct frame *frame)
{
	const struct frame *caller = frame - 1;
	bool is_call = frame->links.origin == ORIGIN_PLAIN && frame->links.return_address;
	uint64_t address = frame->links.return_address ? frame->links.return_address
						       : caller->links.interrupted_at;

	return (struct site){caller->function, NULL, address, address != 0, is_call};
}

static bool are_alike(const struct scene_frame *a, const struct scene_frame *b)
{
	return a->site.function == b->site.function && a->site.address == b->site.address &&
	       a->origin == b->origin;
}

static bool add_frame(scene_stack *stack, struct scene_frame frame)
{
	if (stack->count && are_alike(vector_last(stack), &frame)) {
		vector_last(stack)->count++;
		return true;
	}
	if (stack->count == INNER_FRAMES + OUTER_FRAMES) {
		struct scene_frame *outer = stack->items + INNER_FRAMES;
		outer[-1].omitted += outer->count;
		memmove(outer, outer + 1, (OUTER_FRAMES - 1) * sizeof(*outer));
		stack->count--;
	}
	return vector_push(stack, frame);
}

static void copy_stack(struct witness *witness, const struct call_thread *thread, size_t depth,
		       struct site innermost, scene_stack *stack)
{
	const struct frame *frames = thread->frames.items;
	bool fits = true;

	for (size_t i = depth; fits && i--;)
		fits = add_frame(
			stack, (struct scene_frame){i + 1 == depth ? innermost
								   : site_of_caller(&frames[i + 1]),
						    frames[i].links.origin, .count = 1});
	vector_for_each(frame, stack)
		if (frame->site.has_address && !frame->site.mapping)
			frame->site.mapping =
				history_mapping(witness->history, thread->context.task.space,
						frame->site.address - frame->site.follows_call);
	witness->departures.observer.failed |= !fits;
}

static void copy_stray(struct witness *witness, const struct call_thread *thread, size_t depth,
		       struct site from)
{
	struct stray_return *stray = &witness->scene->stray;
	const struct frame *frame = &thread->frames.items[depth - 1];

	copy_stack(witness, thread, depth, from, &stray->stack);
	stray->expected = site_at(witness, thread, depth > 1 ? frame[-1].function : NULL,
				  frame->links.return_address);
	stray->expected.follows_call = true;
	stray->instructions_since =
		witness->departure->when.instructions - thread->now.instructions;
}

/* The instruction before a stray return is watched too, as only it tells where that was. */
static void set_watch(const struct witness *witness, struct call_thread *thread)
{
	const struct departure *departure = witness->departure;

	thread->watch_from = witness->has_history
				     ? departure->when.instructions - !!departure->when.instructions
				     : witness->history_start;
	if (departure->stray.number && !witness->has_stray)
		thread->watch_from = MIN(thread->watch_from, departure->stray.instructions - 1);
}

static void depart(struct departures *departures, struct thread_departures *own, size_t depth)
{
	struct witness *witness = (struct witness *)departures;
	struct call_thread *thread = (struct call_thread *)own->thread;
	const struct departure *last = &own->last;

	if (thread->index != witness->thread)
		return;

	struct site site = last->has_address
				   ? site_at(witness, thread, last->functions[0], last->address)
				   : site_of_last_run(witness, last->functions[0]);
	if (last->when.number == witness->history_end.number) {
		witness->has_history = true;
		if (last->has_address)
			witness->scene->next = site;
		set_watch(witness, thread);
	}
	if (last->when.number == witness->departure->when.number)
		copy_stack(witness, thread, depth, site, &witness->scene->stack);
}

static void stray(struct call_observer *observer, struct call_thread *thread,
		  const struct block *target)
{
	struct witness *witness = (struct witness *)observer;

	witness->inner.stray(observer, thread, target);
	const struct thread_departures *own = thread->data;
	if (thread->index != witness->thread || !own || witness->has_stray ||
	    !witness->departure->stray.number ||
	    own->stray.number != witness->departure->stray.number)
		return;

	copy_stray(witness, thread, thread->frames.count,
		   site_of_last_run(witness, vector_last(&thread->frames)->function));
	witness->scene->stray.target =
		(struct site){NULL, target->mapping, target->address, .has_address = true};
	witness->has_stray = true;
	set_watch(witness, thread);
}

static bool is_in_history(const struct witness *witness, const struct call_thread *thread)
{
	return thread->index == witness->thread && !witness->has_history &&
	       thread->now.instructions >= witness->history_start;
}

static void run(struct call_observer *observer, struct call_thread *thread,
		const struct block *block, unsigned first, unsigned end)
{
	struct witness *witness = (struct witness *)observer;

	if (!thread->frames.count)
		return;
	if (thread->now.instructions > witness->departure->when.instructions) {
		thread->watch_from = UINT64_MAX;
		return;
	}
	witness->last_run =
		(struct scene_run){vector_last(&thread->frames)->function, block, first, end};
	if (is_in_history(witness, thread))
		observer->failed |= !vector_push(&witness->scene->runs, witness->last_run);
}

static bool is_worth_listing(const struct function *function)
{
	return function->image && function->role != ROLE_STUB && function->role != ROLE_RESOLVES;
}

static void enter(struct call_observer *observer, struct call_thread *thread, struct frame *frame,
		  bool is_resumed)
{
	struct witness *witness = (struct witness *)observer;

	if (unlikely(!thread->data) && thread->index == witness->thread)
		set_watch(witness, thread);
	witness->inner.enter(observer, thread, frame, is_resumed);
	if (is_in_history(witness, thread) && is_worth_listing(frame->function))
		observer->failed |= !vector_push(
			&witness->scene->calls,
			(struct scene_call){frame->function, thread->frames.count, .count = 1});
}

static void end_call(struct witness *witness, const struct function *function, size_t depth)
{
	struct scene *scene = witness->scene;
	struct scene_call last = {0};

	for (; scene->calls.count > witness->earlier_calls; scene->calls.count--) {
		const struct scene_call *call = vector_last(&scene->calls);
		if (call->depth < depth || (call->depth == depth && call->has_ended)) {
			last = *call;
			break;
		}
	}
	if (last.depth == depth && last.function == function)
		vector_last(&scene->calls)->count++;
	else if (is_worth_listing(function))
		witness->departures.observer.failed |=
			!vector_push(&scene->calls, (struct scene_call){function, depth, true, 1});
}

static void leave(struct call_observer *observer, struct call_thread *thread, struct frame *frame,
		  enum call_end end)
{
	struct witness *witness = (struct witness *)observer;

	witness->inner.leave(observer, thread, frame, end);
	if (!is_in_history(witness, thread))
		return;
	if (end == CALL_SUSPENDED)
		witness->earlier_calls = witness->scene->calls.count;
	else
		end_call(witness, frame->function, thread->frames.count);
}

static bool is_return(const struct site *site, enum isa isa)
{
	struct instruction instruction;

	return site->has_address && site->mapping &&
	       isa_decode(&(struct instruction_decoder){0},
			  mapping_code(site->mapping, site->address), site->address, isa,
			  &instruction) &&
	       instruction.kind == INSN_RETURN;
}

/* A CPU refuses an address that is malformed or wrongly signed, so the trace never has it. */
static bool note_refused_return(struct scene *scene)
{
	struct stray_return *stray = &scene->stray;

	if (stray->stack.count || scene->ends_before_handler || scene->stack.count < 2 ||
	    !scene->runs.count || !is_return(&scene->next, vector_last(&scene->runs)->block->isa))
		return true;
	stray->expected = scene->stack.items[1].site;
	vector_for_each(frame, &scene->stack)
		if (!vector_push(&stray->stack, *frame))
			return false;
	return true;
}

struct hwt_error *scene_record(struct scene *scene, struct calls *calls, struct session *session,
			       const struct call_thread *thread, const struct departure *departure,
			       bool has_crashed)
{
	struct witness witness = {.history = session->history,
				  .scene = scene,
				  .thread = thread->index,
				  .departure = departure};
	struct call_observer *observer = &witness.departures.observer;

	scene->ends_before_handler = has_crashed && departure->before_handler.number &&
				     departure->kind == DEPARTURE_SYSTEM_CALL;
	witness.history_end =
		scene->ends_before_handler ? departure->before_handler : departure->when;
	witness.history_start = witness.history_end.instructions -
				MIN(witness.history_end.instructions, WATCHED_INSTRUCTIONS);
	departures_init(&witness.departures, session);
	witness.departures.depart = depart;
	witness.inner = *observer;
	observer->enter = enter;
	observer->leave = leave;
	observer->stray = stray;
	observer->run = run;

	struct hwt_error *error = calls_follow_again(calls, session, observer);
	/* On a board, a trap can have the address of the instruction after its cause. */
	bool may_be_refused = has_crashed && !witness.departures.is_bare;
	if (!error && (observer->failed || (may_be_refused && !note_refused_return(scene))))
		error = error_no_memory();
	departures_free(&witness.departures);
	return error;
}

void scene_free(struct scene *scene)
{
	vector_free(&scene->stack);
	vector_free(&scene->stray.stack);
	vector_free(&scene->calls);
	vector_free(&scene->runs);
}
