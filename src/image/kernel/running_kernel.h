/*
 * The kernel that we run on, and whether it is the recorded one. The same build is enough for its
 * vDSO and its symbols. Its code is rewritten as it boots, to suit the processor and the address,
 * and so holds only on the machine and boot that recorded.
 */
#pragma once

#include "image/elf_file.h"
#include "image/image_set.h"

/* The kernel's memory: the copy that `perf record --kcore` stores, or the running kernel's own. */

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

/*
 * Compares the set's kernel and modules with the running ones, and notes the outcome in their
 * images. A kernel or a vDSO that lacks a build id gets the running one's if it is that one. The
 * whole sideband must have been mapped.
 */
void running_kernel_compare(struct image_set *set);
