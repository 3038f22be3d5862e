/* How generated code enters a layout. Each function gives false when memory runs out. */
#pragma once

#include "image/image_set.h"
#include "input/jit.h"
#include "process/layout.h"

MUST_CHECK bool jit_layout_replay(struct layouts *layouts, layout_t *layout,
				  struct image_set *images, const struct jit_record *record);

/*
 * As layout_map(), but memory without a file goes under generated code: the kernel reports such
 * memory anew whenever it grows or its protection changes.
 */
MUST_CHECK bool jit_layout_map(struct layouts *layouts, layout_t *layout, struct mapping mapping);
