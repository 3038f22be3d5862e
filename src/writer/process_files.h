/* Reads what a live process has mapped as that process sees it, which may be from a container. */
#pragma once

#include <limits.h>

#include "base/reader.h"

/* The way to a process's file from here. False, with the plain path, if the process shows none. */
bool process_file_path(char way[PATH_MAX], int32_t pid, const char *path);

/* What an MMAP2 record tells of a file. The numbers are 0 where it does not. */
struct mapped_file {
	int32_t pid;
	uint64_t start, size;
	uint32_t major, minor;
	uint64_t inode, generation;
	const char *path;
};

/* Opens that very file, even if it has been deleted or replaced. -1 if it is out of reach. */
int process_open_file(const struct mapped_file *file);

/* A copy of its memory, to be released with file_unmap(). Empty if it cannot be read. */
struct bytes process_memory(int32_t pid, uint64_t start, uint64_t size);
