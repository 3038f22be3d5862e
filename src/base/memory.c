#include "base/memory.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/compiler.h"

#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION

/* AddressSanitizer guards only the heap. */
void *pages_new(size_t size)
{
	void *pages;

	return posix_memalign(&pages, 64, size) ? NULL : memset(pages, 0, size);
}

void pages_free(void *pages, size_t size)
{
	(void)size;
	free(pages);
}

#else

static char *map_pages(size_t size, int flags)
{
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags,
			   -1, 0);
	return pages == MAP_FAILED ? NULL : pages;
}

static size_t whole_size(size_t size)
{
	return size < HUGE_PAGE_SIZE ? size : size + -size % HUGE_PAGE_SIZE;
}

/* Only an aligned range can have huge pages, so it is cut out of a longer one. */
static void *map_huge(size_t size)
{
	char *room = map_pages(size + HUGE_PAGE_SIZE, MAP_NORESERVE);
	if (!room)
		return NULL;

	size_t lead = -(uintptr_t)room % HUGE_PAGE_SIZE;
	if (lead)
		munmap(room, lead);
	munmap(room + lead + size, HUGE_PAGE_SIZE - lead);
	madvise(room + lead, size, MADV_HUGEPAGE);
	return room + lead;
}

void *pages_new(size_t size)
{
	return size < HUGE_PAGE_SIZE ? map_pages(size, MAP_POPULATE) : map_huge(whole_size(size));
}

void pages_free(void *pages, size_t size)
{
	if (pages)
		munmap(pages, whole_size(size));
}

#endif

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
