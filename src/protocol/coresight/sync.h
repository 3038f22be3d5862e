/* Tells trace that can never be read from the padding that sinks and drivers leave in a buffer. */
#pragma once

#include "protocol/coresight/config.h"

/* Whether there is nothing here but fill, null ids and bare syncs, framed or not. */
bool etm_is_padding(struct pager *pager, struct bytes bytes);

/* Whether the fragment holds trace, and no sync point from which to read it. */
bool etm_never_synchronizes(const struct etm_fragment *fragment);
