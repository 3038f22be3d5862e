/*
 * The one record of what a decode has lost: a count of each kind, and for missing code which files
 * they were, what each cost and what would mend it. session_losses() makes it, and all that tells
 * of losses prints from it. It holds nothing of its recording, so those of many shards add up.
 *
 * While a decode runs, the cursors note their losses in the session's log, which is by image.
 */
#pragma once

#include "base/build_id.h"
#include "base/memory.h"
#include "base/table.h"
#include "decode/selection.h"

/* Those with the same name, build id and state are one. */
struct missing_code {
	/* NULL for addresses at which nothing was mapped. */
	const char *name;
	struct build_id build_id;
	/* With the places that are worth naming. */
	struct image_report report;
	const char *remedy;
	/* As in struct code_visits. */
	uint64_t visits, ns, lowest_ip, highest_ip;
};

struct absent_file {
	const char *name;
	struct build_id build_id;
};

/* A zeroed one is empty. */
struct losses {
	struct loss_counts counts;
	VECTOR(struct missing_code *) code;
	/*
	 * While the path is lost in one file, it can enter these others that are missing, unseen.
	 */
	VECTOR(struct absent_file) absent;
	/* The missing code, and the names of the files that have been listed or entered. */
	struct table by_digest, listed, entered;
	struct arena arena;
};

/* These copy what they keep, and give false when memory runs out. */
MUST_CHECK bool losses_put_code(struct losses *losses, const struct missing_code *code);
MUST_CHECK bool losses_put_absent(struct losses *losses, struct absent_file file);
MUST_CHECK bool losses_add(struct losses *sum, const struct losses *more);

/* Puts the costliest code first, and strikes what was entered off the absent files. */
void losses_settle(struct losses *losses);

void losses_free(struct losses *losses);

struct code_visits {
	/* NULL for addresses at which nothing was mapped. */
	struct image *image;
	/*
	 * How often the path was lost there, and the time until it was taken up again. A shard can
	 * begin in the time of a visit that is not its own.
	 */
	uint64_t visits, ns;
	uint64_t lowest_ip, highest_ip;
};

/* A zeroed one is empty. */
struct loss_log {
	struct loss_counts counts;
	VECTOR(struct code_visits *) code;
	struct table code_by_image;
	struct arena arena;
};

/* False when memory runs out. */
MUST_CHECK bool loss_log_add_visits(struct loss_log *log, const struct code_visits *more);

static inline bool loss_log_has_visited(const struct loss_log *log, const struct image *image)
{
	return table_get(&log->code_by_image, (uintptr_t)image, 0);
}

void loss_log_free(struct loss_log *log);

/* Adds the losses that the sideband tells of. */
void losses_count_sideband(struct loss_counts *counts, const struct recording *recording,
			   const windows_t *windows);

/* Describes the log's missing code, and finds the absent files. False when memory runs out. */
MUST_CHECK bool losses_take_code(struct losses *losses, const struct loss_log *log,
				 const struct recording *recording, struct history *history,
				 const struct selection *selection);
