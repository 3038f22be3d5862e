/*
 * Memory for many small objects that never move and are freed together. Start with a zeroed arena,
 * allocate from it, and release everything at once with arena_free().
 */
#pragma once

#include <stddef.h>

struct arena {
	struct arena_slab *slabs;
	char *next;
	size_t left;
};

/* Zeroed, and aligned for pointers and 64-bit integers. NULL when memory runs out. */
void *arena_alloc(struct arena *arena, size_t size);

/* A copy of `size` bytes with a NUL after them. NULL when memory runs out. */
char *arena_string(struct arena *arena, const char *text, size_t size);

void arena_free(struct arena *arena);
