/* The index of a snapshot in an archive: the names of its files, and how it is to be opened. */
#pragma once

#include "base/text.h"
#include "input/recording.h"

/* The files lie beside it, and are called by their numbers, from 0. */
#define PACKED_SNAPSHOT_INDEX "snapshot.index"

struct snapshot_request {
	const char *path;
	/* NULL for all buffers, and 0 for the snapshot's own rate. */
	const char *buffer;
	uint64_t timestamp_hz;
	VECTOR(const char *) images;
};

/* Reads the index that the recording's path names. From then on only its files can be opened. */
MUST_CHECK struct hwt_error *packed_snapshot_read(struct recording *recording,
						  struct snapshot_request *request);

/* Keeps the request with the recording, in case that gets packed. */
MUST_CHECK struct hwt_error *packed_snapshot_note(struct recording *recording,
						  const struct snapshot_request *request);

/* Names lose the temporary `folder` that the snapshot was unpacked to, unless that is NULL. */
void packed_snapshot_write(const struct recording *recording, const char *folder,
			   struct text *index);
