/* Which shards of which recordings a sum holds. Whole recordings need no entry. */
#pragma once

#include "base/error.h"
#include "base/vector.h"
#include "decode/shard.h"

/* One shard of one recording. */
struct origin {
	/* A digest of the recording, and of the filters that it was read with. */
	uint64_t recording;
	struct shard shard;
};

/* Shards in a row, each of which agrees with the next. */
struct shard_run {
	struct origin first;
	uint32_t last;
	struct shard_edges edges;
};

/* A zeroed one is empty. */
struct ledger {
	/* In the order of their origins. */
	VECTOR(struct shard_run) runs;
};

/* 0 for shards of one set: those of one recording and one count. */
int origin_compare_sets(const struct origin *a, const struct origin *b);
int origin_compare(const struct origin *a, const struct origin *b);

static inline bool shard_run_is_complete(const struct shard_run *run)
{
	return !run->first.shard.index && run->last + 1 == run->first.shard.count;
}

/* Refuses a shard that it has. */
MUST_CHECK struct hwt_error *ledger_add(struct ledger *ledger, const struct shard_run *run);

/* Whether the shard's set has been begun, and is not complete. */
bool ledger_awaits(const struct ledger *ledger, const struct origin *origin);

bool ledger_is_complete(const struct ledger *ledger);

/* Gives a line for each of the first few reasons to doubt the sum. False if there is none. */
bool ledger_audit(const struct ledger *ledger, void (*warn)(const char *message));

void ledger_free(struct ledger *ledger);
