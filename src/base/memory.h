/*
 * Two kinds of memory besides malloc()'s.
 *
 * An arena is for many small objects that never move and are freed together. Start with a zeroed
 * arena, allocate from it, and release everything at once with arena_free().
 *
 * Pages are zeroed memory straight from the kernel, for tables that a hot loop reads all over. Give
 * it back with pages_free() and the same size.
 */
#pragma once

#include <stddef.h>

enum {
	HUGE_PAGE_SIZE = 2 << 20
};

/*
 * NULL on failure. A small table is present at once, as a page that is read before it is written
 * would fault twice. A large one costs only addresses until it is used, and comes in huge pages,
 * as walks over small ones wait on the TLB.
 */
void *pages_new(size_t size);
/* Takes NULL. */
void pages_free(void *pages, size_t size);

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
