/* The events of a perf.data, and the ids by which records refer to them. */
#pragma once

#include "input/perf/file.h"

/* `attr` has any size, and `ids` are 64 bits each. */
MUST_CHECK struct hwt_error *perf_events_add(struct recording *recording, struct bytes attr,
					     struct bytes ids);

/* Each of these takes the body of the record that it is named for. */
MUST_CHECK struct hwt_error *perf_events_read_attr(struct recording *recording, struct reader body);
void perf_events_read_id_index(struct recording *recording, struct reader body);
void perf_events_read_update(struct recording *recording, struct reader body);

/* NULL if no event has the id. */
static inline struct event_id *perf_events_find_id(const struct recording *recording, uint64_t id)
{
	return table_get(&recording->perf_file->ids, id, 0);
}
