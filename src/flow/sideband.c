#include "flow/sideband.h"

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
