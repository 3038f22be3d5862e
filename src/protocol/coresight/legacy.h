/*
 * Turns one fragment of ETMv3 or PTM into flow, as walker.h does for ETMv4. OpenCSD decodes it, and
 * calls us back with each range of instructions that ran.
 */
#pragma once

#include "protocol/coresight/path.h"

struct legacy_walker;

/* For the path's current fragment. `*walker` is NULL at first, and needs closing in any case. */
MUST_CHECK struct hwt_error *legacy_start(struct legacy_walker **walker, struct etm_path *path);

/* Goes on until the batch is full. False at the end of the fragment. */
bool legacy_walk(struct legacy_walker *walker);

uint64_t legacy_file_offset(const struct legacy_walker *walker);

void legacy_close(struct legacy_walker *walker);
