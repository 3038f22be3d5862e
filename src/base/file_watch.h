/*
 * Notices that a mapped file was cut or rewritten, which shows through its mapping. The watch is of
 * the whole process, as a signal handler must reach it. So only the program starts it, and in the
 * library all of this does nothing.
 */
#pragma once

#include <sys/stat.h>

#include "base/error.h"
#include "base/reader.h"

#define FILE_CHANGED "was cut or rewritten while it was being read"

enum file_watch_mode {
	WATCH_NOTHING,
	/* A change matters only if it leads to a fault. */
	WATCH_FAULTS,
	WATCH_CHANGES,
};

/* Before any thread starts. */
void file_watch_start(enum file_watch_mode mode);

/* For file_map() and file_unmap(). Adding fails only when memory runs out. */
MUST_CHECK bool file_watch_add(int fd, const char *name, const struct stat *status,
			       struct bytes contents);
void file_watch_remove(struct bytes contents);

/* Fails if any file changed while it was mapped. One that only grew at its end has not. */
MUST_CHECK struct hwt_error *file_watch_check(void);

/* For the handler of a fault: the file that is mapped at `address` or has changed, or NULL. */
const char *file_watch_blame(const void *address);
