/* Finds a PSB by its time, without reading the trace before it. */
#pragma once

#include "protocol/pt/cursor.h"

/*
 * Moves forward to a PSB from which all that happens at `ns` or later decodes as it would have.
 * False if there is none beyond the cursor.
 */
bool pt_seek(struct pt_cursor *cursor, const struct timebase *timebase, uint64_t ns);
