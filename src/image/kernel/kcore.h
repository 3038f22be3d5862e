/* The kernel's memory: the copy that `perf record --kcore` stores, or the running kernel's own. */
#pragma once

#include "image/image_set.h"

struct kcore_segments {
	/* To be laid over each other in this order. */
	VECTOR(struct mapping) mappings;
};

/*
 * Gives the kernel's image the bytes of the copy or, without one, of the running kernel, if they
 * agree with the sideband on where the kernel and the modules lie. Else there are no segments.
 * False when memory runs out.
 */
MUST_CHECK bool kcore_adopt(struct image_set *set, struct kcore_segments *segments);
