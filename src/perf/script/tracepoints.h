/*
 * The `trace` field: a tracepoint's sample as text. The recording has the kernel's description of
 * each tracepoint, with a printf format over C expressions, and libtraceevent carries that out. It
 * is loaded only for a recording that has tracepoints to show.
 *
 * The library trusts its input, and a damaged format can crash it or keep it busy for ever. So it
 * runs in a process of its own, which sends the text of all samples ahead through a pipe.
 */
#pragma once

#include "base/text.h"
#include "decode/session.h"

struct tracepoint_printer;

/* It forks, so no other thread may be at work. The printer needs freeing even if this fails. */
MUST_CHECK struct hwt_error *tracepoint_printer_open(const struct session *session,
						     struct tracepoint_printer **printer);

/* The samples must come in the order of the sideband. */
MUST_CHECK struct hwt_error *tracepoint_printer_put(struct tracepoint_printer *printer,
						    const struct record *sample, struct text *out);

/* Takes NULL too. */
void tracepoint_printer_free(struct tracepoint_printer *printer);
