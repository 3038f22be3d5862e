/*
 * Turns the flow of all streams into the library's events, a few hundred at a time. hwt_read()
 * makes a reader when it is first called, and then asks it for the next events.
 */
#pragma once

#include "base/memory.h"
#include "base/table.h"
#include "decode/session.h"
#include "flow/flow.h"
#include "hwtrace.h"

/* The threads that events have pointed to, which outlive the reader. A zeroed one is empty. */
struct known_threads {
	struct table by_context;
	struct arena arena;
};

space_t known_thread_space(const struct hwt_thread *thread);

void known_threads_free(struct known_threads *threads);

struct event_reader;

/* The session is at its start. Both outlive the reader, which needs freeing even if this fails. */
MUST_CHECK struct hwt_error *event_reader_new(struct session *session,
					      struct known_threads *threads, uint32_t kinds,
					      struct event_reader **result);

MUST_CHECK struct hwt_error *event_reader_next(struct event_reader *reader,
					       const struct hwt_event **events, size_t *count);

void event_reader_free(struct event_reader *reader);
