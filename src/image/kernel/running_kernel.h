/*
 * The kernel that we run on, and whether it is the recorded one. The same build is enough for its
 * vDSO and its symbols. Its code is rewritten as it boots, to suit the processor and the address,
 * and so holds only on the machine and boot that recorded.
 */
#pragma once

#include "image/image_set.h"

#define RUNNING_DIRECTORY "/proc"
#define RUNNING_KALLSYMS RUNNING_DIRECTORY "/kallsyms"
#define RUNNING_KCORE RUNNING_DIRECTORY "/kcore"

/* The vDSO of 64-bit processes. Empty if we have none. */
struct bytes running_kernel_vdso(void);

/*
 * Compares the set's kernel and modules with the running ones, and notes the outcome in their
 * images. A kernel or a vDSO that lacks a build id gets the running one's if it is that one. The
 * whole sideband must have been mapped.
 */
void running_kernel_compare(struct image_set *set);
