/* The files of traced processes that a recorder could not make sure of. */
#pragma once

#include <limits.h>
#include <stddef.h>

struct file_doubt {
	size_t count;
	char first[PATH_MAX];
};

struct file_doubts {
	/* The process was gone, and our own file of that path is not the one that it mapped. */
	struct file_doubt guessed;
	/* Jitdumps and perf maps that stay in a container. */
	struct file_doubt jit_files;
};
