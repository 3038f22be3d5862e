/* The header of a perf.data: its events, and where its records and optional sections are. */
#pragma once

#include "input/perf/file.h"
#include "input/recording.h"

/* The events of a perf.data, and the ids by which records refer to them. */

/* Each of these takes the body of the record that it is named for. */
MUST_CHECK struct hwt_error *perf_events_read_attr(struct recording *recording, struct reader body);
void perf_events_read_id_index(struct recording *recording, struct reader body);
void perf_events_read_update(struct recording *recording, struct reader body);

/* `contents` are the whole main file, which becomes the first part. */
MUST_CHECK struct hwt_error *perf_header_read(struct recording *recording, struct bytes contents);
