/*
 * Exact counts of what ran in each binary. They hold nothing of the recording that they came from,
 * so those of many recordings add up.
 */
#pragma once

#include "base/build_id.h"
#include "base/vector.h"

/* Stands for an end of a branch that lies in another binary, or out of the trace's sight. */
#define PROFILE_OUTSIDE UINT64_MAX

/* `from` and `to` are the offsets of instructions in the file. */
struct profile_count {
	uint64_t from, to, count;
};

enum profile_list {
	/* The instructions from `from` up to and with `to` ran in a row. Ranges can overlap. */
	PROFILE_RANGES,
	/* Taken branches, other than returns. */
	PROFILE_JUMPS,
	PROFILE_RETURNS,
	/* A range ended at `from`, where no branch was taken, and the next began at `to`. */
	PROFILE_FALLS,
	PROFILE_LISTS,
};

/* The places in the whole trace where something ran unseen. It could have been any binary. */
struct profile_losses {
	uint64_t overflows, missing_code, damaged;
	/* Full buffers, and the stretches between snapshots. */
	uint64_t gaps;
};

typedef VECTOR(struct profile_count) profile_counts_t;

struct profile {
	/* Its identity, or else the path is. */
	struct build_id build_id;
	/* As recorded. Owned. */
	char *path;
	uint64_t instructions;
	struct profile_losses losses;
	/* Once settled, each is sorted by `from` and `to`, and has a pair only once. */
	profile_counts_t lists[PROFILE_LISTS];
};

/* A zeroed one is empty. */
struct profiles {
	VECTOR(struct profile *) all;
};

/* NULL if there is none for that binary. */
struct profile *profiles_find(const struct profiles *profiles, const struct build_id *id,
			      const char *path);

/* The same, but it adds an empty one. NULL when memory runs out. */
struct profile *profiles_get(struct profiles *profiles, const struct build_id *id,
			     const char *path);

/* Sorts the lists and adds up equal pairs, and puts the busiest binary first. */
void profiles_settle(struct profiles *profiles);

void profiles_free(struct profiles *profiles);

/* The index of the first count whose `from` is at least that. */
size_t profile_counts_seek(const profile_counts_t *counts, uint64_t from);

/* The sum of a settled list's counts that start at one instruction. */
uint64_t profile_count_from(const struct profile *profile, enum profile_list list, uint64_t from);
