/*
 * A value that changes from moment to moment. Start with a zeroed timeline, add the changes with
 * timeline_set(), and ask for the value at any moment with timeline_at().
 */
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
MUST_CHECK static inline bool timeline_set(struct timeline *timeline, moment_t since,
					   uint32_t value)
{
	return (timeline->changes.count && vector_last(&timeline->changes)->value == value) ||
	       vector_push(&timeline->changes, (struct timeline_change){since, value});
}

/* How many changes have taken effect by the moment. */
static inline size_t timeline_count_changes(const struct timeline *timeline, moment_t moment)
{
	return vector_count_leading(change, &timeline->changes, change->since <= moment);
}

/* `initial` is the answer before the first change. */
static inline uint32_t timeline_at(const struct timeline *timeline, moment_t moment,
				   uint32_t initial)
{
	size_t count = timeline->changes.items ? timeline_count_changes(timeline, moment) : 0;
	return count ? timeline->changes.items[count - 1].value : initial;
}

static inline uint32_t timeline_latest(const struct timeline *timeline, uint32_t initial)
{
	return timeline->changes.count ? vector_last(&timeline->changes)->value : initial;
}

static inline void timeline_free(struct timeline *timeline)
{
	vector_free(&timeline->changes);
}
