/* Writes a tar file under Zstandard. The first error sticks, and is reported at the end. */
#pragma once

#include "base/libarchive.h"
#include "base/output_file.h"
#include "base/reader.h"

struct tar_writer {
	struct output_file file;
	struct libarchive library;
	struct archive *tar;
	/* libarchive's own writes no checksum. */
	struct ZSTD_CCtx_s *compressor;
	struct hwt_error *error;
};

/* The writer must stay where it is. */
void tar_writer_open(struct tar_writer *writer, const char *path);

void tar_writer_add(struct tar_writer *writer, const char *name, struct bytes contents);

/* Takes over the error, which can be NULL. */
void tar_writer_fail(struct tar_writer *writer, struct hwt_error *error);

/* The file appears only if all went well. */
MUST_CHECK struct hwt_error *tar_writer_close(struct tar_writer *writer);
