#include "analysis/stacks/forks.h"

#include "analysis/stacks/frames.h"

/* A child that is not traced never comes for its stack. */
enum {
	MAX_FORKS = 256
};

static void drop(forks_t *forks, struct fork *fork)
{
	vector_free(&fork->frames);
	forks->count--;
	memmove(fork, fork + 1, (forks->items + forks->count - fork) * sizeof(*fork));
}

void forks_note(forks_t *forks, struct stack *parent)
{
	if (!depth_of(parent) || top(parent)->function->role != ROLE_FORKS)
		return;
	if (forks->count == MAX_FORKS)
		drop(forks, forks->items);

	struct fork fork = {.anchor = parent->anchor};
	if (!vector_reserve(forks, 1) || !vector_reserve(&fork.frames, depth_of(parent))) {
		parent->out_of_memory = true;
		return;
	}
	vector_for_each(frame, &parent->thread.frames)
		fork.frames.items[fork.frames.count++] = *frame;
	forks->items[forks->count++] = fork;
}

void forks_inherit(forks_t *forks, struct stack *child, uint64_t address)
{
	vector_for_each(fork, forks) {
		if (vector_last(&fork->frames)->links.interrupted_at != address)
			continue;
		child->since = child->thread.now;
		child->anchor = fork->anchor;
		vector_for_each(frame, &fork->frames)
			push(child, frame->function, frame->links, true);
		drop(forks, fork);
		return;
	}
}

void forks_free(forks_t *forks)
{
	vector_for_each(fork, forks)
		vector_free(&fork->frames);
	vector_free(forks);
}
