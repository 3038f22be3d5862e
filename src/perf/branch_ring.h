/* The last so many branches, always in one piece and latest first, so a sample needs no copy. */
#pragma once

#include "base/limits.h"
#include "perf/block_info.h"
#include "perf/sample.h"

/* The kernel's bits in a branch entry's flags. */
enum {
	ENTRY_PREDICTED = 1 << 1,
	ENTRY_IN_TX = 1 << 2,
	ENTRY_ABORT = 1 << 3,
};

enum {
	BRANCH_RING_MAX_SIZE = 2 * LIMIT_STACK_ENTRIES
};

/* A zeroed one keeps nothing. */
struct branch_ring {
	/* Filled from the end down, and moved back up when the start is reached. */
	struct branch_entry *entries, *latest;
	size_t count, size;
};

/* False when memory runs out. */
MUST_CHECK bool branch_ring_init(struct branch_ring *ring, size_t size);
void branch_ring_free(struct branch_ring *ring);

void branch_ring_add(struct branch_ring *ring, struct branch_entry entry);
/* Adds the taken steps of the run, whatever its filter. */
void branch_ring_add_run(struct branch_ring *ring, struct block_info *block_info,
			 const struct branch_run *run, uint64_t flags);

/* How many of the latest came between a counter's overflow at `ip` and the record of its sample. */
size_t branch_ring_overshoot(const struct branch_ring *ring, uint64_t ip, uint64_t kernel_start);
