/* Counts the flow by range and by edge, and sorts the counts by binary. */
#pragma once

#include "analysis/profile/profile.h"
#include "decode/counts.h"

/*
 * Leaves `profiles`, which starts empty, settled. It needs freeing even if this fails. A binary
 * that the trace led into but that could not be read has a profile without instructions.
 * The same pass fills `tally`, unless that is NULL.
 */
MUST_CHECK struct hwt_error *edges_count(struct session *session, struct profiles *profiles,
					 struct tally *tally);

/* The profile of an image's binary, which can be a new one. NULL when memory runs out. */
struct profile *edges_profile_of(struct profiles *profiles, struct image *image);
