/*
 * Takes the kernel's code from its memory: the copy that `record --kcore` stored, or the kernel
 * that we run on if that is the recorded one. The history calls kcore_adopt() once it has mapped
 * the whole sideband.
 *
 * The same build is enough for the running kernel's vDSO and symbols. But its code is rewritten as
 * it boots, to suit the processor and the address, and so holds only for the boot that recorded.
 */
#pragma once

#include "base/error.h"
#include "base/reader.h"
#include "image/elf_file.h"
#include "image/image_set.h"

typedef VECTOR(struct mapping) kcore_segments_t;

/*
 * Gives the kernel's image the bytes of the copy or, without one, of the running kernel, if they
 * agree with the sideband on where the kernel and the modules lie. Else there are no segments.
 * False when memory runs out.
 */
MUST_CHECK bool kcore_adopt(struct image_set *set, kcore_segments_t *segments);

/* From the file of ELF notes that sysfs has for the kernel or a module. Empty if there is none. */
struct build_id running_build_id(const char *notes);
