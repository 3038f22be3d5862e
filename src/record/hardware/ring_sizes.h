/*
 * How large the rings can be. They are locked memory: Linux charges every page of them, control
 * pages too, to the user's perf_event_mlock_kb for each online CPU, and then to the process's
 * RLIMIT_MEMLOCK. It is one pool, whether the rings are of CPUs or of threads. The plan and the
 * doctor both take ring_allowance(), and ask ring_sizes_within() what fits in it.
 */
#pragma once

#include "record/machine.h"

/* In bytes. `data` is without the control page. */
struct ring_sizes {
	uint64_t data, aux;
};

struct ring_demand {
	/* A CPU that is not traced can have a ring for its sideband alone. */
	uint64_t data_rings, aux_rings;
	/* What the user has asked for, to be rounded up. 0 leaves the choice to us. */
	struct ring_sizes asked;
};

/* In bytes, if the user has no other rings. UINT64_MAX if there is no limit. */
uint64_t ring_allowance(const struct machine_facts *facts, size_t online_cpus);

/* The bytes that all the rings lock. */
uint64_t ring_cost(const struct ring_demand *demand, struct ring_sizes sizes);

/* The best sizes that cost no more than `allowance`, or else the smallest that there are. */
struct ring_sizes ring_sizes_within(const struct ring_demand *demand, uint64_t allowance);

/* Intel PT's driver fills one half while the other is read, and TRBE takes no less either. */
uint64_t ring_least_aux_size(void);

/* The size of a ring for the hits of breakpoints, without its control page. */
uint64_t ring_size_for_hits(void);
