/* Reads a tar file under Zstandard from start to end, in constant memory. */
#pragma once

#include <limits.h>
#include <zstd.h>

#include "base/error.h"
#include "base/reader.h"

struct tar_reader {
	int fd;
	ZSTD_DCtx *decompressor;
	ZSTD_inBuffer in;
	bool within_frame;
	uint8_t buffer[64 * 1024];
};

struct tar_member {
	/* Empty at the end of the archive. */
	char name[PATH_MAX];
	char type;
	uint64_t size;
};

/* It needs closing even if this fails. */
MUST_CHECK struct hwt_error *tar_reader_open(struct tar_reader *reader, const char *path);

/* The contents of the member before must have been read, and their padding too. */
MUST_CHECK struct hwt_error *tar_reader_next(struct tar_reader *reader, struct tar_member *member);

MUST_CHECK struct hwt_error *tar_reader_read(struct tar_reader *reader, void *data, size_t size);

/* Reads a whole member that is smaller than `capacity`, as a string. */
MUST_CHECK struct hwt_error *tar_reader_text(struct tar_reader *reader, uint64_t size, char *text,
					     size_t capacity);

void tar_reader_close(struct tar_reader *reader);
