/* The events that perf makes up for a trace's samples to belong to, with its names for them. */
#pragma once

#include "decode/session.h"
#include "input/perf/event_name.h"
#include "input/perf/injected.h"
#include "perf/itrace.h"
#include "perf/sample.h"

enum {
	SYNTHESIZED_EVENTS = SAMPLE_EVENT + EVENT_KINDS
};

/* It points into itself, so it cannot be moved. */
struct synthesized_events {
	/* An event that was not asked for, or cannot occur, has no name. */
	struct event events[SYNTHESIZED_EVENTS];
	struct event_name names[SAMPLE_EVENT];
};

static inline size_t synthesized_index(const struct sample *sample)
{
	return sample->kind + sample->event;
}

void synthesized_events_init(struct synthesized_events *synthesized, const struct session *session,
			     const struct itrace *itrace);

/* The one that perf gives to the samples of the event at this index. */
uint64_t synthesized_id(const struct synthesized_events *synthesized,
			const struct recording *recording, size_t index);

/* What the samples of such an event tell. EVENT_NONE for any that is not of the synthetic type. */
enum event_kind synthesized_event_kind(const struct perf_event_attr *attr);
