/* The folder form of perf.data: the file "data" beside "kcore_dir". It too is NAME.partial at
 * first. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/error.h"

struct perf_folder {
	/* Where it is being built. NULL if there is none. */
	char *temporary;
	char data[PATH_MAX], kcore[PATH_MAX];
};

/* Refuses a folder at `path` or PATH.old that is not a recording, as we would move or remove it. */
MUST_CHECK struct hwt_error *perf_folder_check_replaceable(const char *path);

/* Clears the way for keeping `path` as PATH.old, if that is a folder. */
void perf_folder_remove_old(const char *path);

MUST_CHECK struct hwt_error *perf_folder_create(struct perf_folder *folder, const char *path);

/* What was at `path` is kept as PATH.old. */
MUST_CHECK struct hwt_error *perf_folder_commit(struct perf_folder *folder, const char *path);

/* Removes a folder that was not committed. */
void perf_folder_close(struct perf_folder *folder);
