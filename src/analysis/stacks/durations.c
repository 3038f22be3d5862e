#include "analysis/stacks/durations.h"

enum {
	BUCKETS = DURATION_OCTAVES * DURATION_STEPS
};

static struct duration_bucket bucket_at(const struct durations *durations, size_t index)
{
	const struct duration_bucket *octave = durations->octaves[index / DURATION_STEPS];

	if (!index)
		return (struct duration_bucket){.count = durations->zeros};
	return octave ? octave[index % DURATION_STEPS] : (struct duration_bucket){0};
}

static uint64_t start_of_bucket(size_t index)
{
	size_t octave = index / DURATION_STEPS;
	return octave ? (uint64_t)(DURATION_STEPS + index % DURATION_STEPS) << (octave - 1) : index;
}

size_t durations_bucket_of(uint64_t duration)
{
	unsigned shift = 63 - DURATION_STEP_BITS - __builtin_clzll(duration | DURATION_STEPS);
	return (size_t)shift * DURATION_STEPS + (duration >> shift);
}

uint64_t durations_percentile(const struct durations *durations, unsigned percent)
{
	uint64_t rank = (durations->count * percent + 99) / 100, seen = 0;

	for (size_t i = durations_bucket_of(durations->least); rank && i < BUCKETS; i++) {
		seen += bucket_at(durations, i).count;
		if (seen >= rank)
			return bucket_at(durations, i).longest;
	}
	return durations->least;
}

struct histogram durations_histogram(const struct durations *durations)
{
	struct histogram histogram = {0};
	size_t first = durations_bucket_of(durations->least);
	size_t end = durations_bucket_of(durations->longest) + 1;
	size_t width = (end - first + HISTOGRAM_BARS - 1) / HISTOGRAM_BARS;

	for (size_t index = first; durations->count && index < end;) {
		struct histogram_bar *bar = &histogram.bars[histogram.count++];
		bar->first = MAX(start_of_bucket(index), durations->least);
		for (size_t stop = MIN(index + width, end); index < stop; index++)
			bar->count += bucket_at(durations, index).count;
		bar->last = index == end ? durations->longest : start_of_bucket(index) - 1;
	}
	return histogram;
}
