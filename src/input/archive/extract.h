/* Extracts a tar or zip file to a folder, in constant memory, and notes what in it can be the
 * input. */
#pragma once

#include <limits.h>

#include "input/inflate.h"

/* Members of one sort: how many there are, and the names of the first two. */
struct members {
	size_t count;
	char first[PATH_MAX], second[PATH_MAX];
};

/* A zeroed one is empty. */
struct extracted {
	/* Of an archive of hwtrace. */
	struct members manifests;
	/* Each perf.data, be it a folder, and each snapshot.ini. */
	struct members recordings;
	/* Those of them that have the name perf.data. */
	struct members usual_recordings;
	/* All files that are neither empty nor hidden. */
	struct members files;
};

/* Whether a file that begins so is a tar or zip file. */
bool is_container(struct bytes start);

/* The folder is new and private. `packed_size` is that of the input, on which a limit depends. */
MUST_CHECK struct hwt_error *extract_all(struct inflater *input, uint64_t packed_size,
					 const char *folder, struct extracted *extracted);
