/*
 * Whose turn it is among the streams: a binary heap by the order of each one's next sample.
 * CPUs often report the very same time. Which of them goes first then depends on how the heap is
 * reshuffled, so this one breaks ties as perf's does.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct turn {
	uint64_t order;
	size_t stream;
};

struct turns {
	/* With room for every stream. The first is the earliest. */
	struct turn *heap;
	size_t count;
};

void turns_add(struct turns *turns, struct turn turn);
struct turn turns_take(struct turns *turns);
