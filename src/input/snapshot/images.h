/* Images that the user adds to a snapshot, for their symbols and for code that no dump has. */
#pragma once

#include "input/recording.h"

/*
 * Places an image over the first `dump_count` pieces of the recording's code. Those are the memory
 * that ran, so their bytes stay where the image has others.
 */
MUST_CHECK struct hwt_error *snapshot_place_image(struct recording *recording, size_t dump_count,
						  const char *spec);
