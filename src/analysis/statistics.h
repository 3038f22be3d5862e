/*
 * What `stat` shows, in a form that adds up over shards and recordings, in any order and grouping.
 *
 * Two things are no plain sums: a thread has the last name that it ran under, and only the first
 * visits to a missing file are errors. So threads and faults keep their origin until their
 * recording is complete.
 */
#pragma once

#include "analysis/gap_notes.h"
#include "analysis/shard_set.h"
#include "decode/counts.h"

enum total {
	TOTAL_INSTRUCTIONS,
	TOTAL_BRANCHES,
	TOTAL_MISSING_CODE,
	TOTAL_DAMAGED,
	TOTAL_OVERFLOWS,
	TOTAL_TRUNCATIONS,
	TOTAL_LOST_RECORDS,
	TOTAL_TRACE_BEGINS,
	TOTAL_TRACE_ENDS,
	TOTAL_TRACE_BYTES,
	TOTALS,
};

/* Those of different recordings are one only if they have the same name too. */
struct counted_thread {
	int32_t pid, tid;
	const char *comm;
	struct counts counts;
	/* Where and when it had that name. Zeroed once the recording is complete. */
	struct shard_origin origin;
	uint64_t named_at;
};

struct kept_fault {
	struct placed_fault placed;
	/* Its shard is zeroed once the recording is complete. */
	struct shard_origin origin;
	/* Rises within the origin. */
	uint32_t number;
};

/* A zeroed one is empty. */
struct statistics {
	uint64_t totals[TOTALS];
	/* Both 0 if no trace has time. */
	uint64_t first_ns, last_ns;
	bool emulated;
	/* A recording was cut short, or parts of it could not be read. */
	bool is_partial;
	/* Once settled, by pid and then tid. */
	VECTOR(struct counted_thread) threads;
	/* Once settled, it begins with the first. */
	VECTOR(struct kept_fault) faults;
	struct gap_notes gaps;
	struct shard_set shards;

	/* How many threads and faults there were when it was last settled. */
	size_t settled_size;
	/* Each comm, once. */
	struct table names;
	struct arena arena;
};

static inline uint64_t statistics_errors(const struct statistics *statistics)
{
	return add_saturating(statistics->totals[TOTAL_MISSING_CODE],
			      statistics->totals[TOTAL_DAMAGED]);
}

/* Fills empty statistics from a finished pass, and settles them. */
MUST_CHECK struct hwt_error *statistics_take(struct statistics *statistics,
					     const struct session *session,
					     const struct tally *tally);

/* Copies the name. False when memory runs out. */
MUST_CHECK bool statistics_put_thread(struct statistics *statistics, struct counted_thread thread);

/* The sum then needs settling. */
MUST_CHECK struct hwt_error *statistics_add(struct statistics *sum, const struct statistics *more);

MUST_CHECK struct hwt_error *statistics_settle(struct statistics *statistics);

void statistics_free(struct statistics *statistics);
