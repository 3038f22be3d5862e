/*
 * Zeroed memory straight from the kernel, for tables that a hot loop reads all over. Give it back
 * with pages_free() and the same size.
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
