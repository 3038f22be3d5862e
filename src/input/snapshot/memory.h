/*
 * Places the code of an Arm snapshot: first each device's memory dumps, and then any images that
 * the user adds, for their symbols and for code that no dump has.
 */
#pragma once

#include "input/snapshot/ini_file.h"

/*
 * Places an image over the first `dump_count` pieces of the recording's code. Those are the memory
 * that ran, so their bytes stay where the image has others.
 */
MUST_CHECK struct hwt_error *snapshot_place_image(struct recording *recording, size_t dump_count,
						  const char *spec);

struct dump_file {
	const char *path, *stored_at;
	struct bytes contents;
};

/* Those of all devices so far. Each file is mapped once, however many dumps lie in it. */
struct snapshot_dumps {
	size_t count;
	VECTOR(struct dump_file) files;
};

/* Adds its dumps to the recording's code. Where dumps overlap, the first one counts. */
MUST_CHECK struct hwt_error *snapshot_device_place_dumps(struct recording *recording,
							 const struct ini_file *device,
							 struct snapshot_dumps *dumps);
