/*
 * Which shards of which recordings a sum holds, so that `merge` can tell that one is missing, comes
 * twice, or disagrees with its neighbour. Add each as it comes, and audit the set at the end. Whole
 * recordings need no entry.
 */
#pragma once

#include "base/error.h"
#include "base/vector.h"
#include "decode/selection.h"

/* One shard of one recording. */
struct shard_origin {
	/* A digest of the recording, and of the filters that it was read with. */
	uint64_t recording;
	struct shard shard;
};

/* Shards in a row, each of which agrees with the next. */
struct shard_run {
	struct shard_origin first;
	uint32_t last;
	struct shard_edges edges;
};

/* A zeroed one is empty. */
struct shard_set {
	/* In the order of their origins. */
	VECTOR(struct shard_run) runs;
};

/* The same for any copy of a recording under the same filters. It only samples the trace. */
struct shard_origin shard_origin_of(const struct recording *recording,
				    const struct selection *selection);

/* 0 for shards of one set: those of one recording and one count. */
int shard_origin_compare_sets(const struct shard_origin *a, const struct shard_origin *b);
int shard_origin_compare(const struct shard_origin *a, const struct shard_origin *b);

static inline bool shard_run_is_complete(const struct shard_run *run)
{
	return !run->first.shard.index && run->last + 1 == run->first.shard.count;
}

/* Refuses a shard that it has. */
MUST_CHECK struct hwt_error *shard_set_add(struct shard_set *shards, const struct shard_run *run);

/* Whether the shard's set has been begun, and is not complete. */
bool shard_set_awaits(const struct shard_set *shards, const struct shard_origin *origin);

bool shard_set_is_complete(const struct shard_set *shards);

/* Gives a line for each of the first few reasons to doubt the sum. False if there is none. */
bool shard_set_audit(const struct shard_set *shards, void (*warn)(const char *message));

void shard_set_free(struct shard_set *shards);
