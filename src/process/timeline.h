/* A value that changes from moment to moment. A zeroed timeline has no value at any moment. */
#pragma once

#include "input/recording.h"

struct timeline_change {
	moment_t since;
	uint32_t value;
};

struct timeline {
	VECTOR(struct timeline_change) changes;
};

/* Changes come in the order of their moments. False when memory runs out. */
MUST_CHECK bool timeline_set(struct timeline *timeline, moment_t since, uint32_t value);

/* Of those that hold by the moment. */
size_t timeline_count_changes(const struct timeline *timeline, moment_t moment);

/* `initial` is the answer before the first change. */
uint32_t timeline_at(const struct timeline *timeline, moment_t moment, uint32_t initial);

static inline uint32_t timeline_latest(const struct timeline *timeline, uint32_t initial)
{
	return timeline->changes.count ? vector_last(&timeline->changes)->value : initial;
}

void timeline_free(struct timeline *timeline);
