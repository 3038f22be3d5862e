/*
 * Keeps little of large mapped files resident. Readers call pager_note() with the place where they
 * read, and once they have been in enough regions, those are given back to the page cache. A
 * pointer into a file stays good all along, so a missing note costs memory and nothing else. Any
 * thread may make notes.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/reader.h"
#include "base/vector.h"

enum {
	/* One fault can map a whole large folio, which is 2 MiB at most with pages of 4 KiB. */
	PAGER_REGION_BITS = 21,
	PAGER_REGIONS = 16,
	PAGER_HINTS = 256,
	/* A loop that reads on and on makes a note at least this often. */
	PAGER_STRIDE = 256 << 10,
};

struct pager {
	/* Regions that need no note, each at its number modulo the count. */
	_Atomic uintptr_t hints[PAGER_HINTS];

	pthread_mutex_t lock;
	VECTOR(struct bytes) files;
	uint64_t size;
	uintptr_t regions[PAGER_REGIONS];
	size_t region_count;
	/* How many bytes have been given back by region since whole files last were. */
	uint64_t since_sweep;
};

/* NULL when memory runs out. */
struct pager *pager_new(void);

/* Takes what file_map() gave, before any thread starts. False when memory runs out. */
MUST_CHECK bool pager_add(struct pager *pager, struct bytes file);

/* The files stay mapped. */
void pager_free(struct pager *pager);

void pager_enter(struct pager *pager, uintptr_t region);

/* The place need not be in any of its files. */
static inline void pager_note(struct pager *pager, const void *place)
{
	uintptr_t region = (uintptr_t)place >> PAGER_REGION_BITS;

	if (unlikely(atomic_load_explicit(&pager->hints[region % PAGER_HINTS],
					  memory_order_relaxed) != region))
		pager_enter(pager, region);
}

/* The start of `bytes` that may be read without another note. */
struct bytes pager_stride(struct pager *pager, struct bytes bytes);

/* What `find` finds in all of `bytes`. It looks for a pattern of 64 bytes at most. */
const uint8_t *pager_search(struct pager *pager, struct bytes bytes,
			    const uint8_t *(*find)(struct bytes));
