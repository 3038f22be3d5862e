/*
 * Code that the kernel generates or rewrites as it runs, as KSYMBOL and TEXT_POKE records tell. The
 * history applies these last, when it knows where the kernel's own code is.
 */
#pragma once

#include "image/image_set.h"
#include "process/layout.h"
#include "process/timeline.h"

/* Works the records into the finished timeline of the kernel's layouts. False without memory. */
MUST_CHECK bool kernel_changes_apply(struct image_set *images, struct layouts *layouts,
				     struct timeline *kernel);
