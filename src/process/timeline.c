#include "process/timeline.h"

bool timeline_set(struct timeline *timeline, moment_t since, uint32_t value)
{
	if (timeline->changes.count && vector_last(&timeline->changes)->value == value)
		return true;
	return vector_push(&timeline->changes, (struct timeline_change){since, value});
}

size_t timeline_count_changes(const struct timeline *timeline, moment_t moment)
{
	size_t low = 0;
	size_t high = timeline->changes.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (timeline->changes.items[middle].since <= moment)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

uint32_t timeline_at(const struct timeline *timeline, moment_t moment, uint32_t initial)
{
	size_t count = timeline_count_changes(timeline, moment);
	return count ? timeline->changes.items[count - 1].value : initial;
}

void timeline_free(struct timeline *timeline)
{
	vector_free(&timeline->changes);
}
