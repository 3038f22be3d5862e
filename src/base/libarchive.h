/*
 * libarchive is loaded only when it is needed, as it brings libxml2 and ICU along.
 * libarchive_load() fills in a table of its functions, through which the caller then calls them.
 */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "base/error.h"

/* The functions that we use, each without its prefix "archive_". */
/* clang-format off */
#define LIBARCHIVE_FUNCTIONS(X) \
	X(entry_copy_pathname) X(entry_filetype) X(entry_free) X(entry_hardlink) X(entry_mtime) \
	X(entry_new) X(entry_pathname) X(entry_set_mode) X(entry_set_size) X(entry_size) \
	X(error_string) X(filter_bytes) X(filter_count) X(free) X(read_data) \
	X(read_header_position) X(read_new) X(read_next_header) X(read_open) X(read_open_memory) \
	X(read_support_filter_bzip2) X(read_support_filter_xz) X(read_support_filter_zstd) \
	X(read_support_format_empty) X(read_support_format_raw) X(read_support_format_tar) \
	X(read_support_format_zip_streamable) X(write_close) X(write_data) X(write_header) \
	X(write_new) X(write_open) X(write_set_bytes_per_block) X(write_set_format_gnutar) \
	X(entry_set_mtime)
/* clang-format on */

struct libarchive {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is the name of a member. */
#define MEMBER(name) __typeof__(archive_##name) *name;
	LIBARCHIVE_FUNCTIONS(MEMBER)
#undef MEMBER
};

MUST_CHECK struct hwt_error *libarchive_load(struct libarchive *library);

/* Why the last call failed. Never NULL. */
const char *libarchive_cause(const struct libarchive *library, struct archive *archive);
