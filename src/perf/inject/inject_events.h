/*
 * The events of an injected file: the synthesized ones, and then those that were recorded beside
 * the trace. The first of them carries the sideband. So a stripped file of one kind of sample has
 * one event and one layout, which is all that some readers can take.
 */
#pragma once

#include "perf/inject/inject.h"
#include "perf/synthesized.h"
#include "writer/perf_writer.h"

/* It points into itself, so it cannot be moved. */
struct injected_events {
	VECTOR(struct written_event) all;
	/* By synthesized_index(), and as the recording's events. NULL for one that is left out. */
	const struct written_event *synthesized[SYNTHESIZED_EVENTS];
	const struct written_event **recorded;

	struct synthesized_events source;
	struct arena arena;
};

/* They start zeroed, and need freeing even if this fails. */
MUST_CHECK struct hwt_error *injected_events_init(struct injected_events *events,
						  const struct session *session,
						  const struct inject_options *options);

void injected_events_free(struct injected_events *events);
