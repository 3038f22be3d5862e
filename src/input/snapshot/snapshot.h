/* Opens the snapshot directories that Arm's debuggers and trace libraries write. */
#pragma once

#include "input/recording.h"

struct snapshot_options {
	/* The one buffer to read, or NULL for all that hold instruction trace. */
	const char *buffer;
	/* The rate of the timestamps, if it is not the snapshot's own. */
	uint64_t timestamp_hz;
	/* As placed_code_add_image() takes them. */
	const char *const *images;
	size_t image_count;
};

/* Whether `path` is a directory with a snapshot.ini, or that file, or its index in an archive. */
bool is_snapshot(const char *path);

MUST_CHECK struct hwt_error *recording_open_snapshot(const char *path,
						     const struct snapshot_options *options,
						     struct recording **recording);
