/*
 * Cuts the running kernel's code out of the terabytes that /proc/kcore spans. `record --kcore`
 * saves the result, and decoding on the recording machine uses it directly.
 */
#pragma once

#include "base/error.h"
#include "base/reader.h"

/*
 * An ELF core with the code of the kernel, its modules and its BPF programs, as it is now.
 * file_unmap() releases it.
 */
MUST_CHECK struct hwt_error *kcore_excerpt_read(struct bytes *core);
