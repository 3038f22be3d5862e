/*
 * Changes the code in a layout. Mappings never change, so each granule that is touched becomes a
 * mapping of its own, with the same image and its own copy of the bytes.
 */
#pragma once

#include "process/layout.h"

struct patcher {
	struct layouts *layouts;
	/* By address and a hash. Code that changes back gets its old mapping, and so its blocks. */
	struct table versions;
};

/* `bytes` must outlive the layouts. False when memory runs out. */
MUST_CHECK bool patch(struct patcher *patcher, layout_t *layout, uint64_t address,
		      struct bytes bytes);
