/* The files of traced processes that a recorder could not make sure of. */
#pragma once

#include <limits.h>
#include <stddef.h>
#include <stdio.h>

struct file_doubt {
	size_t count;
	char first[PATH_MAX];
};

static inline void file_doubt_add(struct file_doubt *doubt, const char *path, size_t count)
{
	if (count && !doubt->count)
		snprintf(doubt->first, sizeof(doubt->first), "%s", path);
	doubt->count += count;
}

struct file_doubts {
	/* They were gone, replaced or forbidden by the time that we heard of them. */
	struct file_doubt unread;
	/* They could not be copied to the build-id cache. */
	struct file_doubt uncached;
	/* Jitdumps and perf maps that stay in a container. */
	struct file_doubt jit_files;
};
