/* Opens an archive, by unpacking it to a private folder that stands for the recording machine. */
#pragma once

#include <limits.h>

#include "base/scratch.h"
#include "code/image.h"
#include "input/recording.h"

/* A zeroed one is closed. */
struct archive {
	struct scratch folder;
	char recording[PATH_MAX], root[PATH_MAX], cache[PATH_MAX];
	char kallsyms[PATH_MAX], vmlinux[PATH_MAX];
};

bool is_archive(const char *path);

/*
 * Points `search` into the archive. What it named before serves for files that the archive lacks.
 * The archive outlives both, and needs closing even if this fails.
 */
MUST_CHECK struct hwt_error *archive_open(struct archive *archive, const char *path,
					  struct image_search *search,
					  struct recording **recording);

void archive_close(struct archive *archive);
