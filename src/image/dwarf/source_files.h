/*
 * The text of source files. Pass what lines_find() gave to source_files_line(), which reads each
 * file when it is first asked for.
 */
#pragma once

#include "base/table.h"
#include "image/dwarf/lines.h"

/* A zeroed one is empty. */
struct source_files {
	/* By the address of the name. */
	struct table files;
};

/* Without its newline. The data is NULL if the file cannot be read or has no such line. */
struct bytes source_files_line(struct source_files *files, struct source_line source);

void source_files_free(struct source_files *files);
