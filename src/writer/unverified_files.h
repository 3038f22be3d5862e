/* The files of traced processes that a recorder could not make sure of. */
#pragma once

#include <limits.h>
#include <stddef.h>
#include <stdio.h>

struct file_count {
	size_t count;
	char first[PATH_MAX];
};

static inline void file_count_add(struct file_count *files, const char *path, size_t count)
{
	if (count && !files->count)
		snprintf(files->first, sizeof(files->first), "%s", path);
	files->count += count;
}

struct unverified_files {
	/* They were gone, replaced or forbidden by the time that we heard of them. */
	struct file_count unread;
	/* They could not be copied to the build-id cache. */
	struct file_count uncached;
	/* Jitdumps and perf maps that stay in a container. */
	struct file_count jit_files;
};
