/* The copy of the kernel's memory that `perf record --kcore` stores beside a recording. */
#pragma once

#include "code/image_set.h"

struct kcore_segments {
	/* To be laid over each other in this order. */
	VECTOR(struct mapping) mappings;
};

/*
 * Gives the kernel's image the bytes of the copy, if there is one and it agrees with the sideband
 * on where the kernel and the modules lie. Else there are no segments. False when memory runs out.
 */
MUST_CHECK bool kcore_adopt(struct image_set *set, struct kcore_segments *segments);
