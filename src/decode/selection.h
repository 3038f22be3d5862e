/* The CPUs and threads that the user wants to see. */
#pragma once

#include "base/error.h"
#include "base/vector.h"
#include "flow/flow.h"

struct id_range {
	int32_t first, last;
};

typedef VECTOR(struct id_range) id_list;
typedef VECTOR(char *) name_list;

/* An empty list takes everything, so a zeroed selection does. */
struct selection {
	id_list cpus, pids, tids;
	name_list comms;
};

/* As in perf, a context whose CPU is unknown passes any list of CPUs. */
bool selection_takes(const struct selection *selection, const struct context *context);

bool selection_takes_cpu(const struct selection *selection, int32_t cpu);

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

void name_list_free(name_list *list);
