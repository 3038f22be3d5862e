/*
 * Which visits to missing code are reported. A trace leads into a missing file thousands of times.
 * perf reports the first two, or only the first if it has failed to open the file before: for one
 * of the recording's own samples, or to learn which kind of vDSO a process needs. So do we.
 */
#pragma once

#include "base/arena.h"
#include "base/table.h"
#include "flow/flow.h"

/* Zeroed but for the first two members, it is ready. */
struct missing_files {
	const struct recording *recording;
	struct history *history;
	/* By image. */
	struct table files;
	bool knows_openings;
	struct arena arena;
};

/* Each fault is to be shown to this once. */
bool missing_files_report(struct missing_files *missing, const struct mark *fault);

/* How many visits to an image are reported, once one has been. 0 if all are. */
unsigned missing_files_limit(const struct missing_files *missing, const struct image *image);

void missing_files_free(struct missing_files *missing);
