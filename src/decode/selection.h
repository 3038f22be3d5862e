/*
 * What the user wants of a recording: which CPUs and threads, which stretches of time, and which
 * part of the work on how many threads. The program fills a selection from its options and the
 * library from hwt_select(), and both hand it to session_select().
 */
#pragma once

#include "base/error.h"
#include "base/vector.h"
#include "decode/workers.h"
#include "flow/flow.h"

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

struct id_range {
	int32_t first, last;
};

typedef VECTOR(struct id_range) id_list;
typedef VECTOR(char *) name_list;

/* An empty list takes everything, and so does a zeroed selection. */
struct selection {
	id_list cpus, pids, tids;
	name_list comms;
	/* As windows_parse() takes them. If relative, their seconds count from the first sample. */
	const char *times;
	bool times_are_relative;
	/* In place of those, unless its `last` is 0. */
	struct window window;
	struct work_options work;
};

/* As in perf, a context whose CPU is unknown passes any list of CPUs. */
bool selection_takes(const struct selection *selection, const struct context *context);

bool selection_takes_cpu(const struct selection *selection, int32_t cpu);
bool id_list_takes(const id_list *list, int32_t id);

/* Of the CPUs and threads. */
static inline bool selection_takes_all(const struct selection *selection)
{
	return !(selection->cpus.count | selection->pids.count | selection->tids.count |
		 selection->comms.count);
}

void selection_free(struct selection *selection);

/* Replaces the list with one written as in "0-3,8". */
MUST_CHECK struct hwt_error *id_list_parse(const char *text, id_list *list);

/* Replaces the list with one written as in "a,b". An item file://PATH has a name on each line. */
MUST_CHECK struct hwt_error *name_list_parse(const char *text, name_list *list);

bool name_list_has(const name_list *list, const char *name);

/* An empty list takes every file. Otherwise a file is listed by its path, or by the last part. */
bool name_list_takes_file(const name_list *list, const char *path);

void name_list_free(name_list *list);
