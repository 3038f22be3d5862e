/* Tells whoever asks how much of a pass over the trace is done. */
#pragma once

#include "decode/workers.h"

/* The bytes of a stream that the pass is yet to read. */
struct stretch_left {
	uint64_t start, end;
};

/* A zeroed one tells nobody. */
struct meter {
	/* Called after each batch, on the reader's thread. The share is 1 at the end. */
	void (*report)(void *context, double share);
	void *context;

	/* One for each stream, from the first batch on. */
	VECTOR(struct stretch_left) streams;
	uint64_t done, total;
};

/* `workers` can be NULL. False when memory runs out. */
MUST_CHECK bool meter_take_batch(struct meter *meter, const struct decoder *decoder,
				 const struct workers *workers, size_t stream,
				 const struct batch *batch);

/* Frees its memory. It can go on to measure another pass. */
void meter_reset(struct meter *meter);
