/* Binaries that are kept compressed, as kernel modules often are. */
#pragma once

#include "base/error.h"
#include "base/reader.h"

/* As file_map(), but a file in gzip, xz or zstd is inflated. */
MUST_CHECK struct hwt_error *inflate_map(const char *path, struct bytes *contents);

/* Whether it begins with a frame of zstd. That can be a skippable one, as pzstd writes. */
bool inflate_is_zstd(struct bytes contents);
