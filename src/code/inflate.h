/* Binaries that are kept compressed, as kernel modules often are. */
#pragma once

#include "base/compiler.h"
#include "base/reader.h"

/* As file_map(), but an ELF file in gzip, xz or zstd is inflated. False if it cannot be read. */
MUST_CHECK bool inflate_map(const char *path, struct bytes *contents);
