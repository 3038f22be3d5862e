/*
 * Every sample belongs to an event, so perf makes some up for a trace's samples: "branches",
 * "instructions", "ptwrite" and so on. This makes the same ones, with perf's names and ids.
 * `script` prints their names, and `inject` writes them to its file.
 */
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
