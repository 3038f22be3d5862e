/* The stretches of time that --time asks for. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/vector.h"

/* In nanoseconds. Both ends are inside. */
struct window {
	uint64_t first, last;
};

/* In order, and apart. None at all means that all time is wanted. */
typedef VECTOR(struct window) windows_t;

/*
 * Takes perf's syntax: "START,STOP" in seconds, where either can be left out and spaces part
 * several; or shares of `whole`, as "10%/2" or "0%-10%", where commas part several. `origin` is
 * added to seconds.
 */
MUST_CHECK struct hwt_error *windows_parse(const char *text, struct window whole, uint64_t origin,
					   windows_t *windows);

/* The index of the first window that has not ended by a time. Their count if all have. */
static inline size_t windows_next(const windows_t *windows, uint64_t ns)
{
	size_t low = 0, high = windows->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (windows->items[middle].last < ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static inline bool windows_hold(const windows_t *windows, uint64_t ns)
{
	size_t next = windows_next(windows, ns);
	return !windows->count || (next < windows->count && windows->items[next].first <= ns);
}

/* The least later time for which windows_hold() gives the other answer, or UINT64_MAX. */
static inline uint64_t windows_next_edge(const windows_t *windows, uint64_t ns)
{
	size_t next = windows_next(windows, ns);
	if (next == windows->count)
		return UINT64_MAX;

	const struct window *window = &windows->items[next];
	return ns < window->first ? window->first : window->last + (window->last < UINT64_MAX);
}

/* How much of the time from `from` to before `to` is inside. */
uint64_t windows_overlap(const windows_t *windows, uint64_t from, uint64_t to);
