#include "base/pages.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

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

static char *map(size_t size, int flags)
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
	char *room = map(size + HUGE_PAGE_SIZE, MAP_NORESERVE);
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
	return size < HUGE_PAGE_SIZE ? map(size, MAP_POPULATE) : map_huge(whole_size(size));
}

void pages_free(void *pages, size_t size)
{
	if (pages)
		munmap(pages, whole_size(size));
}

#endif
