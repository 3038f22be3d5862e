/* --itrace=o: the samples that an event with aux-output had the hardware write into the trace. */
#pragma once

#include "input/recording.h"
#include "perf/sample.h"

enum {
	OTHER_MAX_COUNTERS = 64
};

/* Of one stream. */
struct other_events {
	/* The event on each hardware counter, as of the records before `moment`. */
	const struct event *on_counter[OTHER_MAX_COUNTERS];
	moment_t moment;
};

/* The first event with aux-output, or NULL. */
const struct event *other_events_first(const struct recording *recording);

struct sampler;

/* Gives the sink a sample for each counter in the mark's details. */
void other_events_give(struct sampler *sampler, const struct mark *mark);
