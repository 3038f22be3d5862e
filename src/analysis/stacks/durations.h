/*
 * How long a function's calls took, in memory that does not grow with their number. Add each call's
 * duration, and then ask for percentiles or a histogram. Durations that are nearly equal share a
 * bucket.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/compiler.h"
#include "base/memory.h"

enum {
	/* Each doubling has 64 buckets, so a bucket's durations differ by less than 1.6%. */
	DURATION_STEP_BITS = 6,
	DURATION_STEPS = 1 << DURATION_STEP_BITS,
	DURATION_OCTAVES = 65 - DURATION_STEP_BITS,
	HISTOGRAM_BARS = 20,
	/* So many of a function's calls are kept one by one. */
	SLOWEST_CALLS = 5,
};

struct duration_bucket {
	uint64_t count, longest;
};

/* A zeroed one is empty. */
struct durations {
	uint64_t count, least, longest;
	/* Most calls fall between two timestamps, so these are counted without a bucket. */
	uint64_t zeros;
	/* Each is NULL, or has DURATION_STEPS buckets. */
	struct duration_bucket *octaves[DURATION_OCTAVES];
};

static inline void durations_add_zero(struct durations *durations, uint64_t calls)
{
	durations->count += calls;
	durations->zeros += calls;
	durations->least = 0;
}

/* False when memory runs out. */
static inline bool durations_add(struct durations *durations, uint64_t duration, uint64_t calls,
				 struct arena *arena)
{
	if (!duration) {
		durations_add_zero(durations, calls);
		return true;
	}

	unsigned shift = 63 - DURATION_STEP_BITS - __builtin_clzll(duration | DURATION_STEPS);
	struct duration_bucket **octave = &durations->octaves[shift + (duration >= DURATION_STEPS)];

	if (unlikely(!*octave)) {
		*octave = arena_alloc(arena, DURATION_STEPS * sizeof(**octave));
		if (!*octave)
			return false;
	}
	struct duration_bucket *bucket = &(*octave)[(duration >> shift) % DURATION_STEPS];
	bucket->count += calls;
	bucket->longest = MAX(bucket->longest, duration);
	durations->least = durations->count ? MIN(durations->least, duration) : duration;
	durations->count += calls;
	durations->longest = MAX(durations->longest, duration);
	return true;
}

/* Durations that share a bucket have the same. */
size_t durations_bucket_of(uint64_t duration);

/* By nearest rank. It is some call's real duration: exact below 128, else at most 1.6% high. */
uint64_t durations_percentile(const struct durations *durations, unsigned percent);

struct histogram {
	size_t count;
	/* Both ends are inside. The bars adjoin, from the least duration to the longest. */
	struct histogram_bar {
		uint64_t first, last, count;
	} bars[HISTOGRAM_BARS];
};

/* The counts are exact. The bars widen with the duration, as on a logarithmic axis. */
struct histogram durations_histogram(const struct durations *durations);
