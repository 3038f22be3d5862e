/* What a decode could not follow, and why. The counts of streams or of shards can be added up. */
#pragma once

#include "base/arena.h"
#include "base/table.h"
#include "decode/remap_watch.h"
#include "decode/selection.h"
#include "decode/window.h"
#include "flow/flow.h"

/* What the lack of one image's code has cost. */
struct code_gap {
	/* NULL for addresses at which nothing was mapped. */
	struct image *image;
	/* How often the path was lost there. */
	uint64_t visits;
	/* From each visit until the path was taken up again, by the trace's clock. */
	uint64_t ns;
	uint64_t lowest_ip, highest_ip;
};

struct gap_counts {
	/* Trace that the hardware dropped. */
	uint64_t overflows;
	/* Trace and sideband that did not fit the kernel's buffers. */
	uint64_t truncations, lost_records;
	/* Trace that we have, but cannot follow. */
	uint64_t missing_code, damaged;
	uint64_t losses[LOSS_KINDS];
};

/* A zeroed one is empty. Its images are those of one history. */
struct gaps {
	struct gap_counts counts;
	VECTOR(struct code_gap *) code;
	/* Code that is lacking too, but that no trace was seen to enter. */
	VECTOR(struct image *) absent;
	struct table code_by_image;
	struct arena arena;
};

/* Of all kinds of enum loss together. */
uint64_t gap_counts_losses(const struct gap_counts *counts);

static inline bool gap_counts_exist(const struct gap_counts *counts)
{
	return counts->overflows || counts->truncations || counts->lost_records ||
	       counts->missing_code || counts->damaged || gap_counts_losses(counts);
}

static inline bool gaps_exist(const struct gaps *gaps)
{
	return gap_counts_exist(&gaps->counts);
}

void gap_counts_add(struct gap_counts *sum, const struct gap_counts *more);

/* False when memory runs out. */
MUST_CHECK bool gaps_add(struct gaps *sum, const struct gaps *more);

/* Adds the losses that the sideband tells of. */
void gaps_count_sideband(struct gap_counts *counts, const struct recording *recording,
			 const windows_t *windows);

/* Each image keeps its entry, as the path can be lost in it just now. */
void gaps_zero(struct gaps *gaps);

void gaps_free(struct gaps *gaps);

/* Follows one stream. A zeroed one stands at its start. */
struct gap_watch {
	/* With windows, it stands in for the time until the stream has given one. */
	uint64_t first_ns;
	struct gaps gaps;
	struct context context;
	uint64_t ns;
	/* The code in which the path is lost just now, or NULL; and how far its time is counted. */
	struct code_gap *lost_in;
	uint64_t counted_ns;
	/* Anything was decoded at all, be it an error. */
	bool has_flow;
	struct remap_watch remaps;
};

/* Counts what lies in the windows and the selection. False when memory runs out. */
MUST_CHECK bool gap_watch_batch(struct gap_watch *watch, const struct batch *batch,
				const windows_t *windows, const struct selection *selection);
