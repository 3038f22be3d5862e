#include "analysis/stack.h"

enum {
	/* Beyond this, a call takes the place of its caller. */
	MAX_DEPTH = 1 << 20,
	/* Beyond this, the oldest is taken to have ended. */
	MAX_SUSPENDED = 1 << 12,
	/* How far down a search goes. It bounds what a trace full of misfits can cost. */
	MAX_SEARCH = 1 << 16,
	/* The frames that all coroutines can have in common at the top, as they yield. */
	MAX_SHARED_FRAMES = 8,
	/* A retpoline's call leads just past its own trap. */
	RETPOLINE_REACH = 16,
};

/* The count of frames up to and with the one sought, or this. */
enum {
	NOT_FOUND = 0
};

static frames_t *frames_of(struct stack *stack)
{
	return &stack->thread.frames;
}

static struct frame *top(struct stack *stack)
{
	return vector_last(frames_of(stack));
}

static void pop(struct stack *stack, enum call_end end)
{
	stack->observer->leave(stack->observer, &stack->thread, top(stack), end);
	frames_of(stack)->count--;
}

static void unwind_to(struct stack *stack, size_t depth)
{
	while (frames_of(stack)->count > depth)
		pop(stack, CALL_UNWOUND);
}

/* NULL when memory runs out. */
static struct frame *add_frame(struct stack *stack, const struct function *function,
			       uint64_t return_address, bool is_guessed)
{
	frames_t *frames = frames_of(stack);

	if (unlikely(frames->count == MAX_DEPTH))
		pop(stack, CALL_REPLACED);
	if (unlikely(!function || !vector_reserve(frames, 1))) {
		stack->out_of_memory = true;
		return NULL;
	}
	struct frame *frame = &frames->items[frames->count++];
	*frame = (struct frame){.function = function,
				.start = stack->thread.now,
				.window_start = stack->window_start,
				.is_guessed = is_guessed,
				.return_address = return_address};
	return frame;
}

static void push(struct stack *stack, const struct function *function, uint64_t return_address,
		 bool is_guessed)
{
	struct frame *frame = add_frame(stack, function, return_address, is_guessed);
	if (frame)
		stack->observer->enter(stack->observer, &stack->thread, frame, false);
}

static const struct function *function_entered(struct stack *stack, const struct arrival *arrival)
{
	return likely(arrival->function->has_symbol)
		       ? arrival->function
		       : functions_entered_at(stack->functions, arrival->block);
}

static void begin_stack(struct stack *stack, const struct arrival *arrival)
{
	stack->since = stack->thread.now;
	stack->anchor = arrival->block;
	push(stack, arrival->function, 0, !arrival->is_entry);
}

/* Without symbols, all of an image's code might be the frame's. */
static bool can_hold(const struct frame *frame, const struct arrival *arrival)
{
	const struct function *function = arrival->function;
	return frame->function == function ||
	       (!function->has_symbol && !frame->function->has_symbol &&
		frame->function->image == function->image);
}

static bool returns_to(const struct frame *frame, const struct arrival *arrival)
{
	return frame->return_address == arrival->block->address && frame->return_address;
}

static bool goes_on_at(const struct frame *frame, const struct arrival *arrival)
{
	uint64_t address = arrival->block->address;
	return address && (frame->jump_address == address || frame->interrupted_at == address);
}

static size_t search(const frames_t *frames, size_t most,
		     bool (*fits)(const struct frame *, const struct arrival *),
		     const struct arrival *arrival)
{
	for (size_t depth = frames->count; depth && frames->count - depth < most; depth--)
		if (fits(&frames->items[depth - 1], arrival))
			return depth;
	return NOT_FOUND;
}

static void return_from(struct stack *stack, size_t depth)
{
	unwind_to(stack, depth);
	if (top(stack)->function->returns_twice && depth > 1)
		top(stack)[-1].jump_address = top(stack)->return_address;
	pop(stack, CALL_RETURNED);
}

static void take_up(struct stack *stack, size_t index)
{
	frames_t *frames = frames_of(stack), resumed = stack->suspended.items[index].frames;

	stack->suspended.count--;
	memmove(&stack->suspended.items[index], &stack->suspended.items[index + 1],
		(stack->suspended.count - index) * sizeof(struct suspended_stack));
	vector_free(frames);
	*frames = resumed;
	stack->since = stack->thread.now;
	for (frames->count = 0; frames->count < resumed.count;) {
		struct frame *frame = &frames->items[frames->count++];
		frame->start = stack->thread.now;
		stack->observer->enter(stack->observer, &stack->thread, frame, true);
	}
}

/* The observer hears of each frame's end only while it is on the thread's stack. */
static void end_oldest_suspended(struct stack *stack, enum call_end end)
{
	take_up(stack, 0);
	while (frames_of(stack)->count)
		pop(stack, end);
}

static void suspend(struct stack *stack)
{
	frames_t *frames = frames_of(stack);
	struct suspended_stack saved = {*frames};

	while (frames->count)
		pop(stack, CALL_SUSPENDED);
	if (!vector_push(&stack->suspended, saved)) {
		stack->out_of_memory = true;
		return;
	}
	*frames = (frames_t){0};
}

/* Of several that fit, the one that has waited longest is likeliest to be next. */
static bool resume_other_stack(struct stack *stack, const struct arrival *arrival)
{
	for (size_t i = 0; i < stack->suspended.count; i++) {
		size_t depth = search(&stack->suspended.items[i].frames, MAX_SHARED_FRAMES,
				      returns_to, arrival);
		if (depth == NOT_FOUND)
			continue;
		suspend(stack);
		take_up(stack, i);
		while (frames_of(stack)->count >= depth)
			pop(stack, CALL_RETURNED);
		return true;
	}
	return false;
}

static void switch_to_new_stack(struct stack *stack, const struct arrival *arrival)
{
	const struct block *anchor = stack->anchor;

	suspend(stack);
	if (stack->suspended.count > MAX_SUSPENDED)
		end_oldest_suspended(stack, CALL_UNFINISHED);
	begin_stack(stack, arrival);
	stack->anchor = anchor;
}

/* Goes on in a frame that is known to have been waiting for this very address. */
static bool find_by_address(struct stack *stack, const struct arrival *arrival)
{
	const frames_t *frames = frames_of(stack);
	size_t returning = search(frames, MAX_SEARCH, returns_to, arrival);
	size_t waiting = search(frames, MAX_SEARCH, goes_on_at, arrival);

	if (waiting != NOT_FOUND && waiting >= returning) {
		unwind_to(stack, waiting);
		top(stack)->interrupted_at = 0;
	} else if (returning != NOT_FOUND) {
		return_from(stack, returning);
	} else {
		return !arrival->is_entry && resume_other_stack(stack, arrival);
	}
	return true;
}

/* An exception lands somewhere in a function that is on the stack. */
static bool find_by_function(struct stack *stack, const struct arrival *arrival)
{
	size_t depth = arrival->is_entry ? NOT_FOUND
					 : search(frames_of(stack), MAX_SEARCH, can_hold, arrival);

	if (depth != NOT_FOUND)
		unwind_to(stack, depth);
	return depth != NOT_FOUND;
}

static void replace_top(struct stack *stack, const struct function *function, enum call_end end,
			bool is_guessed)
{
	struct frame old = *top(stack);

	pop(stack, end);
	struct frame *frame = add_frame(stack, function, old.return_address, is_guessed);
	if (!frame)
		return;
	frame->is_boundary = old.is_boundary;
	stack->observer->enter(stack->observer, &stack->thread, frame, false);
}

static void enclose(struct stack *stack, const struct arrival *arrival)
{
	struct frame *frame = add_frame(stack, arrival->function, 0, true);
	if (!frame)
		return;
	frame->start = stack->since;
	frame->window_start = stack->since.ns;
	stack->observer->enclose(stack->observer, &stack->thread, frame);
}

/* The stack is never left empty while code runs. */
static void fill_if_empty(struct stack *stack, const struct arrival *arrival)
{
	if (!frames_of(stack)->count)
		enclose(stack, arrival);
}

void stack_call(struct stack *stack, const struct arrival *arrival, uint64_t return_address)
{
	uint64_t distance = arrival->block->address - return_address;

	if (unlikely(!arrival->is_entry && frames_of(stack)->count &&
		     can_hold(top(stack), arrival) &&
		     (arrival->function->has_symbol || distance <= RETPOLINE_REACH))) {
		/* A call to the next instruction only fetches its address. */
		top(stack)->inner_return = distance ? return_address : 0;
		return;
	}
	push(stack, function_entered(stack, arrival), return_address, false);
}

void stack_trap(struct stack *stack, const struct arrival *arrival, uint64_t return_address)
{
	struct frame *frame =
		add_frame(stack, function_entered(stack, arrival), return_address, false);
	if (!frame)
		return;
	frame->is_boundary = true;
	stack->observer->enter(stack->observer, &stack->thread, frame, false);
}

void stack_jump(struct stack *stack, const struct arrival *arrival, bool is_indirect)
{
	if (unlikely(!frames_of(stack)->count)) {
		begin_stack(stack, arrival);
		return;
	}
	const struct function *from = top(stack)->function;
	if (!arrival->is_entry && is_indirect &&
	    (arrival->function->has_symbol || from->has_symbol ||
	     from->image != arrival->function->image) &&
	    find_by_address(stack, arrival)) {
		fill_if_empty(stack, arrival);
		return;
	}
	if (!arrival->is_entry &&
	    (can_hold(top(stack), arrival) ||
	     (is_indirect && arrival->function->has_symbol && find_by_function(stack, arrival))))
		return;
	if (from->switches_stacks && is_indirect)
		switch_to_new_stack(stack, arrival);
	else
		replace_top(stack, function_entered(stack, arrival), CALL_REPLACED, false);
}

static void return_to_stranger(struct stack *stack, const struct arrival *arrival)
{
	/* Had its call been seen, it would have returned there. So this is some other stack. */
	if (top(stack)->return_address) {
		switch_to_new_stack(stack, arrival);
	} else if (frames_of(stack)->count > 1) {
		replace_top(stack, arrival->function, CALL_RETURNED, !arrival->is_entry);
	} else {
		pop(stack, CALL_RETURNED);
		enclose(stack, arrival);
	}
}

static void take_odd_return(struct stack *stack, const struct arrival *arrival)
{
	struct frame *frame = top(stack);
	uint64_t inner_return = frame->inner_return;

	frame->inner_return = 0;
	if (inner_return) {
		/* A retpoline has put its target in the place of the return address. */
		if (inner_return != arrival->block->address)
			stack_jump(stack, arrival, true);
		return;
	}
	if (find_by_address(stack, arrival))
		return;
	if (frame->return_address || frames_of(stack)->count == 1) {
		/* A recursion that began before the trace returns into its own function. */
		if (!frame->return_address || frame->function->switches_stacks ||
		    !find_by_function(stack, arrival))
			return_to_stranger(stack, arrival);
		return;
	}
	/* Its caller was not seen, but can be the frame below. */
	if (!arrival->is_entry && can_hold(frame - 1, arrival))
		pop(stack, CALL_RETURNED);
	else
		return_to_stranger(stack, arrival);
}

void stack_return(struct stack *stack, const struct arrival *arrival)
{
	if (unlikely(!frames_of(stack)->count)) {
		begin_stack(stack, arrival);
		return;
	}
	if (likely(returns_to(top(stack), arrival)))
		return_from(stack, frames_of(stack)->count);
	else
		take_odd_return(stack, arrival);
	fill_if_empty(stack, arrival);
}

/* Control turns up somewhere, and how it got there was not seen. */
static void turn_up(struct stack *stack, const struct arrival *arrival)
{
	if (!frames_of(stack)->count)
		begin_stack(stack, arrival);
	else if (find_by_address(stack, arrival))
		fill_if_empty(stack, arrival);
	else if (!find_by_function(stack, arrival))
		push(stack, arrival->function, 0, !arrival->is_entry);
}

static bool is_boundary(const struct frame *frame, const struct arrival *arrival)
{
	(void)arrival;
	return frame->is_boundary;
}

void stack_return_from_trap(struct stack *stack, const struct arrival *arrival)
{
	size_t depth = search(frames_of(stack), MAX_SEARCH, is_boundary, arrival);
	uint64_t expected =
		depth == NOT_FOUND ? 0 : frames_of(stack)->items[depth - 1].return_address;

	/* With no boundary, the trace began in the kernel, and all frames are the kernel's. */
	unwind_to(stack, MAX(depth, 1));
	if (frames_of(stack)->count)
		pop(stack, CALL_RETURNED);
	if (!frames_of(stack)->count) {
		enclose(stack, arrival);
		stack->anchor = arrival->block;
	} else if (arrival->block->address != expected) {
		top(stack)->interrupted_at = expected;
		turn_up(stack, arrival);
	}
}

void stack_go_away(struct stack *stack, uint64_t address)
{
	if (frames_of(stack)->count && address)
		top(stack)->interrupted_at = address;
	if (!stack->is_away)
		stack->left_at = stack->thread.now;
	stack->is_away = true;
}

void stack_return_away(struct stack *stack)
{
	uint64_t address = frames_of(stack)->count ? top(stack)->return_address : 0;

	if (frames_of(stack)->count)
		return_from(stack, frames_of(stack)->count);
	stack_go_away(stack, address);
}

void stack_come_back(struct stack *stack, const struct arrival *arrival)
{
	struct call_gap gap = {0, stack->left_at, stack->thread.now, arrival->block->address};

	if (stack->is_away && stack->observer->gap)
		stack->observer->gap(stack->observer, &stack->thread, &gap);
	stack->is_away = false;
	turn_up(stack, arrival);
}

void stack_clear(struct stack *stack, enum call_end end)
{
	while (frames_of(stack)->count)
		pop(stack, end);
	while (stack->suspended.count)
		end_oldest_suspended(stack, end);
}

void stack_free(struct stack *stack)
{
	vector_for_each(suspended, &stack->suspended)
		vector_free(&suspended->frames);
	vector_free(&stack->suspended);
	vector_free(frames_of(stack));
}
