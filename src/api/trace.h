/*
 * What stands behind the public handle: the same opened input and session that the program uses.
 * open.c makes and frees it, and read.c selects from it and reads it.
 */
#pragma once

#include "api/events.h"
#include "decode/open.h"
#include "image/dwarf/lines.h"

struct hwt_trace {
	struct opened_input input;
	/* That of `input`. */
	struct recording *recording;
	struct session session;

	struct hwt_selection selection;
	/* NULL until something is read. */
	struct event_reader *reader;
	struct known_threads threads;
	struct lines lines;
};

/*
 * Copies a struct that begins with its size, and that the caller may have from an older or a newer
 * header. `own` is zeroed, and `given` can be NULL.
 */
MUST_CHECK struct hwt_error *take_options(void *own, size_t own_size, const void *given);

/* Begins a pass over what hwt_select() has chosen. */
MUST_CHECK struct hwt_error *trace_go_to_start(struct hwt_trace *trace);
