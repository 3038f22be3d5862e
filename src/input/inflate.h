/*
 * Reads what gzip, xz, zstd or bzip2 has compressed, without running any outside program. Either
 * map a whole file with inflate_map_*(), or open an inflater and take one block after another.
 */
#pragma once

#include "base/error.h"
#include "base/reader.h"

struct inflater;

/* Whether a file has this magic number at an offset. */
static inline bool has_at(struct bytes contents, size_t offset, const char *magic)
{
	return contents.size >= offset + strlen(magic) &&
	       !memcmp(contents.data + offset, magic, strlen(magic));
}

/* Whether the bytes begin as one of those formats does. */
bool is_compressed(struct bytes contents);

/*
 * `packed` is a mapped file. One that is not compressed is read as it is. The inflater needs
 * closing even if this fails. Its errors do not name the file.
 */
MUST_CHECK struct hwt_error *inflater_open(struct bytes packed, struct inflater **inflater);

/* The next block, which lasts until the next call. Only the last is short, and then comes none. */
MUST_CHECK struct hwt_error *inflater_next(struct inflater *inflater, struct bytes *block);

/* The same, but inflater_next() gives the block again. */
MUST_CHECK struct hwt_error *inflater_peek(struct inflater *inflater, struct bytes *block);

/* Writes the rest to a nameless file, and maps that. */
MUST_CHECK struct hwt_error *inflater_map(struct inflater *inflater, const char *name,
					  struct bytes *contents);

void inflater_close(struct inflater *inflater);

/* As spool_map_input(), but a compressed input is inflated. */
MUST_CHECK struct hwt_error *inflate_map_input(const char *path, struct bytes *contents);

/* As file_map(), but a compressed module or vmlinux is inflated, within the limit for binaries. */
MUST_CHECK struct hwt_error *inflate_map_binary(const char *path, struct bytes *contents);
