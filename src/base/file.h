/*
 * Input files. file_map() maps one whole and read-only, and file_unmap() releases it. No function
 * here blocks on a FIFO or opens a device, as a recording can name any path.
 */
#pragma once

#include <sys/stat.h>

#include "base/error.h"
#include "base/reader.h"
#include "base/text.h"

/* Refuses a FIFO or a device without blocking, and leaves -1 in `fd` if it fails. */
MUST_CHECK struct hwt_error *file_open(const char *path, int *fd);

bool file_is_regular(const char *path);

/* Whether it is there, but is a FIFO, a device or a socket. */
bool file_is_special(const char *path);

/* Only regular files: a FIFO or a device is refused without blocking. An empty file is fine. */
MUST_CHECK struct hwt_error *file_map(const char *path, struct bytes *contents);

/* The same for a file that is open already. `name` is for messages. */
MUST_CHECK struct hwt_error *file_map_fd(int fd, const char *name, struct bytes *contents);

/* Appends all of a file to `contents`. It is for those of /proc and /sys, which have no size. */
MUST_CHECK struct hwt_error *file_read(const char *path, struct text *contents);

void file_unmap(struct bytes *contents);

/*
 * The watch notices that a mapped file was cut or rewritten, which shows through its mapping. It
 * covers the whole process, as a signal handler must reach it. So only the program starts it, and
 * in the library it does nothing.
 */

#define FILE_CHANGED "was cut or rewritten while it was being read"

enum file_watch_mode {
	WATCH_NOTHING,
	/* A change matters only if it leads to a fault. */
	WATCH_FAULTS,
	WATCH_CHANGES,
};

/* Call it before any thread starts. */
void file_watch_start(enum file_watch_mode mode);

/* Fails if any file changed while it was mapped. One that only grew at its end has not. */
MUST_CHECK struct hwt_error *file_watch_check(void);

/* For a signal handler: the file that is mapped at `address` or has changed, or NULL. */
const char *file_watch_blame(const void *address);
