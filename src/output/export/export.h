/*
 * The table of `export`'s formats. Find one with export_format_at(), and call its `write` with an
 * open session. A new format is a file in this folder, a line in formats.h and a row in export.c.
 */
#pragma once

#include "output/export/formats.h"

struct export_format {
	const char *name, *summary;
	unsigned options;
	struct hwt_error *(*write)(struct session *session, const struct export_request *request);
};

/* NULL past the last. */
const struct export_format *export_format_at(size_t index);
