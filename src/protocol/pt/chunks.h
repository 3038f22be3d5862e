/* Intel PT in pieces, cut at the end of a PSB's status. */
#pragma once

#include "protocol/chunks.h"
#include "protocol/pt/walker.h"

/* Moves a new walker to the last PSB that begins before an offset in the stream. */
void pt_start_before(struct pt_walker *walker, const pt_segments_t *segments, uint64_t offset);

void pt_sign(const struct pt_walker *walker, struct signature *signature);
