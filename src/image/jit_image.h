/* Images of generated code: a jitdump file has bytes and names, and a perf-PID.map only names. */
#pragma once

#include "image/image_set.h"
#include "input/jitdump.h"

/* NULL when memory runs out. A function's offset in the image is that in the file. */
MUST_CHECK struct image *jit_image_of(struct image_set *set, const struct jitdump *dump);

/* Whether generated code can lie in the image's memory. */
bool image_is_scratch(const struct image *image);

bool image_is_jitdump(const struct image *image);

/* Loads the symbols of a jitdump file or of anonymous memory. The caller holds the lock. */
void jit_image_load_symbols(struct image *image);
