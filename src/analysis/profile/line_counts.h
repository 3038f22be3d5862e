/*
 * What ran on each line of source, for `report --group line`. One pass counts the runs of each
 * block, and then each of their instructions is looked up in its line table.
 */
#pragma once

#include "analysis/profile/block_counts.h"
#include "analysis/profile/named_code.h"

struct line_count {
	const char *binary;
	/* All of a binary's code without debug information is line 0 of "[unknown]". */
	struct source_line source;
	uint64_t instructions, amount;
};

/* Set `blocks.weight`, and `named.name` for one function's lines. It must not outlive the session.
 */
struct line_counts {
	struct block_counts blocks;
	struct named_code named;
	/* In order of file, line and binary. */
	VECTOR(struct line_count) all;
};

MUST_CHECK struct hwt_error *line_counts_gather(struct line_counts *counts,
						struct session *session);

void line_counts_free(struct line_counts *counts);
