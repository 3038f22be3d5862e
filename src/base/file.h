/* Input files, mapped whole and read-only. */
#pragma once

#include "base/error.h"
#include "base/reader.h"
#include "base/text.h"

/* Refuses a FIFO or a device without blocking, and leaves -1 in `fd` if it fails. */
MUST_CHECK struct hwt_error *file_open(const char *path, int *fd);

/* Whether it is there, but is a FIFO, a device or a socket. */
bool file_is_special(const char *path);

/* Only regular files: a FIFO or a device is refused without blocking. An empty file is fine. */
MUST_CHECK struct hwt_error *file_map(const char *path, struct bytes *contents);

/* The same for a file that is open already. `name` is for messages. */
MUST_CHECK struct hwt_error *file_map_fd(int fd, const char *name, struct bytes *contents);

/* Appends all of a file to `contents`. It is for those of /proc and /sys, which have no size. */
MUST_CHECK struct hwt_error *file_read(const char *path, struct text *contents);

void file_unmap(struct bytes *contents);
