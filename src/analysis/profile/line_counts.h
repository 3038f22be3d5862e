/*
 * How many instructions ran on each line of source, for `report --group line`. One pass counts the
 * runs of each block, and then each of their instructions is looked up in its line table.
 */
#pragma once

#include "decode/session.h"
#include "image/dwarf/lines.h"

struct line_count {
	const char *binary;
	/* All of a binary's code without debug information is line 0 of "[unknown]". */
	struct source_line source;
	uint64_t instructions;
};

/* A zeroed one is ready for a run. It must not outlive the session. */
struct line_counts {
	/* In order of file, line and binary. */
	VECTOR(struct line_count) all;
	struct lines lines;
};

MUST_CHECK struct hwt_error *line_counts_gather(struct line_counts *counts,
						struct session *session);

void line_counts_free(struct line_counts *counts);
