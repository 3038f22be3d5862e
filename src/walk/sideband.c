#include "walk/sideband.h"

moment_t sideband_moment_at(const struct recording *recording, moment_t earliest, uint64_t ticks)
{
	moment_t low = earliest, high = recording->sideband.count;

	while (low < high) {
		moment_t middle = low + (high - low) / 2;
		if (sideband_ticks(recording, middle) <= ticks)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

moment_t sideband_exit_of(const struct recording *recording, int32_t tid)
{
	for (moment_t moment = 0; tid != -1 && moment < recording->sideband.count; moment++) {
		if (recording_record_type(recording, moment) != PERF_RECORD_EXIT)
			continue;
		struct record record;
		recording_record(recording, moment, &record);
		if (record.task.tid == tid)
			return moment;
	}
	return recording->sideband.count;
}
