/*
 * Call chains whose user frames the kernel put off until the thread left the kernel, as with
 * `perf record --call-graph fp,defer`. The sample's chain then ends in a marker and a cookie, and
 * a later record with that cookie has the frames. All samples of one stay in the kernel share it.
 */
#pragma once

#include "base/text.h"
#include "input/recording.h"

/* Notes the records of frames. The sideband must be complete and in order. */
MUST_CHECK struct hwt_error *deferred_chains_index(struct recording *recording);

/*
 * If the sample's frames were deferred and have come, puts its whole chain together in `room`, as
 * the kernel would have written it at once, and points the sample at that. The result is then the
 * moment at which the frames were taken, and else `moment`.
 */
moment_t deferred_chains_join(const struct recording *recording, struct record *sample,
			      moment_t moment, struct text *room);
