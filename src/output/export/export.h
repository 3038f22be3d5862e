/* The formats of `export`. A new one is a file in this folder, and a row in export.c. */
#pragma once

#include "output/export/formats.h"

struct export_format {
	const char *name, *summary;
	unsigned options;
	struct hwt_error *(*write)(struct session *session, const struct export_request *request);
};

/* NULL past the last. */
const struct export_format *export_format_at(size_t index);
