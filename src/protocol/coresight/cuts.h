/*
 * Cuts the buffers of a perf.data at the kernel's AUX records. perf copies out whatever a ring
 * holds, and only those records tell where the hardware was stopped and started again.
 */
#pragma once

#include "protocol/coresight/config.h"

/* A fragment that is yet to be shared out among the sources, so it has neither source nor id. */
struct etm_cut {
	struct etm_fragment fragment;
	const struct trace_queue *queue;
	/* The CPU that ended it, or -1. */
	int32_t cpu;
	/* Its AUX record, or failing that the latest one before it in the queue. */
	moment_t order;
};

struct etm_cuts {
	/* In the order of writing. Each byte of trace is in one. */
	VECTOR(struct etm_cut) list;
	/* How many bytes the AUX records announce that the file should have, and lacks. */
	uint64_t missing;
};

/* `cuts->list` needs freeing even if this fails. */
MUST_CHECK struct hwt_error *etm_cut_buffers(const struct recording *recording,
					     struct etm_cuts *cuts);
