/*
 * The kernel that we run on, and whether it is the recorded one. The same build is enough for its
 * vDSO and its symbols. Its code is rewritten as it boots, to suit the processor and the address,
 * and so holds only on the machine and boot that recorded.
 */
#pragma once

#include "image/elf_file.h"
#include "image/image_set.h"

typedef VECTOR(struct mapping) kcore_segments_t;

/*
 * Gives the kernel's image the bytes of the copy or, without one, of the running kernel, if they
 * agree with the sideband on where the kernel and the modules lie. Else there are no segments.
 * False when memory runs out.
 */
MUST_CHECK bool kcore_adopt(struct image_set *set, kcore_segments_t *segments);
