/*
 * Gives inlined calls frames of their own. The rules of stack.h see only real frames, so those are
 * the same with and without. An `inliner` stands between the rules and the observer, and shows the
 * observer a second stack, which has the inlined frames too.
 *
 * An inlined frame is on that stack just while its code, or a callee of it, runs. Between two parts
 * of one call (body_flow.h) it is suspended. If it turns out to have no further part, it is resumed
 * for no instructions, and so ended.
 */
#pragma once

#include "analysis/stacks/stack.h"

struct inliner {
	/* For the stacks. */
	struct call_observer observer;
	struct digest_ops digest_ops;
	struct call_observer *output;
};

void inliner_init(struct inliner *inliner, struct call_observer *output);

/*
 * A block's instructions from `first` to before `end` are about to be counted. This takes the stack
 * up to the last part of those, and returns where that begins. The caller counts that part.
 */
unsigned inlined_frames_run(struct stack *stack, const struct block *block,
			    const struct block_parts *parts, unsigned first, unsigned end);
