/*
 * Finds the call stacks at which runs have parted, and numbers their calls. That is one pass over
 * the calls of a recording, which ends at the last of its partings.
 */
#pragma once

#include "analysis/diff/partings.h"
#include "analysis/stacks/calls.h"

/*
 * For those that have parted, and whose `side` is this one. Their frames live as long as `calls`,
 * which starts zeroed. Calls are numbered as if none were selected.
 */
MUST_CHECK struct hwt_error *parting_stacks_find(partings_t *partings, int side,
						 struct calls *calls, struct session *session);
