/* Turns the flow of all streams into the library's events, a few hundred at a time. */
#pragma once

#include "api/threads.h"
#include "decode/session.h"

struct event_reader;

/* The session is at its start. Both outlive the reader, which needs freeing even if this fails. */
MUST_CHECK struct hwt_error *event_reader_new(struct session *session,
					      struct known_threads *threads, uint32_t kinds,
					      struct event_reader **result);

MUST_CHECK struct hwt_error *event_reader_next(struct event_reader *reader,
					       const struct hwt_event **events, size_t *count);

void event_reader_free(struct event_reader *reader);
