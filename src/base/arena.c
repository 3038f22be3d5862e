#include "base/arena.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"

enum {
	SLAB_SIZE = TUNED(64 * 1024, 1024)
};

struct arena_slab {
	struct arena_slab *previous;
	uint64_t memory[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
	if (size > SIZE_MAX / 2)
		return NULL;
	size = (MAX(size, 1) + 7) & ~(size_t)7;

	if (size > arena->left) {
		size_t slab_size = MAX(size, SLAB_SIZE);
		struct arena_slab *slab = malloc(sizeof(*slab) + slab_size);
		if (!slab)
			return NULL;
		slab->previous = arena->slabs;
		*arena = (struct arena){slab, (char *)slab->memory, slab_size};
	}
	void *object = arena->next;
	arena->next += size;
	arena->left -= size;
	/* Most arenas hold a few names, so the rest of a slab is left untouched. */
	return memset(object, 0, size);
}

char *arena_string(struct arena *arena, const char *text, size_t size)
{
	char *copy = arena_alloc(arena, size + 1);
	if (copy && size)
		memcpy(copy, text, size);
	return copy;
}

void arena_free(struct arena *arena)
{
	while (arena->slabs) {
		struct arena_slab *previous = arena->slabs->previous;
		free(arena->slabs);
		arena->slabs = previous;
	}
	*arena = (struct arena){0};
}
