/* Finds when a trace begins and ends, by decoding only the two ends of each stream. */
#pragma once

#include "decode/window.h"
#include "protocol/decoder.h"

/*
 * `span->last` is 0 if the trace has no time. `first_times` gets each stream's first, or the
 * span's for a stream without any.
 */
MUST_CHECK struct hwt_error *span_find(const struct decoder_inputs *inputs, struct window *span,
				       uint64_t *first_times);

/* The same for the recording's own samples. */
struct window span_of_samples(const struct recording *recording);
