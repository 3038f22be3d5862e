/* Keeps a parent's stack as it was at a fork, until the child turns up. */
#pragma once

#include "analysis/stacks/stack.h"

struct fork {
	frames_t frames;
	const struct block *anchor;
};

/* Oldest first. */
typedef VECTOR(struct fork) forks_t;

/* For a thread that has just gone away. Does nothing unless it is forking. */
void forks_note(forks_t *forks, struct stack *parent);

/* For a thread that has not run yet. Does nothing unless a fork goes on at this address. */
void forks_inherit(forks_t *forks, struct stack *child, uint64_t address);

void forks_free(forks_t *forks);
