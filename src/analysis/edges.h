/* Counts the flow by range and by edge, and sorts the counts by binary. */
#pragma once

#include "analysis/profile.h"
#include "flow/session.h"

/*
 * Leaves `profiles`, which starts empty, settled. It needs freeing even if this fails. A binary
 * that the trace led into but that could not be read has a profile without instructions.
 */
MUST_CHECK struct hwt_error *edges_count(struct session *session, struct profiles *profiles);

/* Where this machine has the file of one of the session's profiles, or NULL. */
const char *edges_find_file(const struct session *session, const struct profile *profile);
