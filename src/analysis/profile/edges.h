/*
 * Makes profiles from a session. It counts how often each block was left by each way, which costs
 * one hash look-up a step. Only at the end does it turn blocks into places in binaries.
 */
#pragma once

#include "analysis/counts.h"
#include "analysis/profile/profile.h"

/*
 * Leaves `profiles`, which starts empty, settled. It needs freeing even if this fails. A binary
 * that the trace led into but that could not be read has a profile without instructions.
 * Unless `statistics` is NULL, the same pass fills that, as counts_gather() does.
 */
MUST_CHECK struct hwt_error *edges_count(struct session *session, struct profiles *profiles,
					 struct statistics *statistics,
					 struct error_filter *filter);

/* The profile of an image's binary, which can be a new one. NULL when memory runs out. */
struct profile *edges_profile_of(struct profiles *profiles, struct image *image);
