/*
 * The `trace` field: a tracepoint's sample as text. The recording has the kernel's description of
 * each tracepoint, with a printf format over C expressions, and libtraceevent carries that out. It
 * is loaded only for a recording that has tracepoints to show.
 */
#pragma once

#include "base/text.h"
#include "process/history.h"

struct tracepoint_printer;

MUST_CHECK struct hwt_error *tracepoint_printer_open(const struct recording *recording,
						     struct history *history,
						     struct tracepoint_printer **printer);

/* Functions of the kernel are named as `space` has them. Only one thread may call this. */
void tracepoint_printer_put(struct tracepoint_printer *printer, const struct record *sample,
			    space_t space, struct text *out);

/* Takes NULL too. */
void tracepoint_printer_free(struct tracepoint_printer *printer);
