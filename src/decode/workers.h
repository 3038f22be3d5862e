/*
 * Decodes streams in chunks, on several threads, into the very flow that one walker would give. A
 * session asks it for batches in place of the decoder.
 *
 * Chunks meet at sync points called seams. A worker starts a little before its chunk, and at the
 * seam notes its signature, which is all of its state that bears on the flow. The reading thread
 * takes its batches only if the stream's true walker has that signature there too, and the worker's
 * walker is then the true one. Otherwise the reader walks on by itself, as it does where no worker
 * has begun.
 *
 * With time windows, the true walker seeks, and chunks are laid only up to where the window should
 * end. There the stream pauses, to be told where to head next. Those places depend on the trace and
 * the windows alone, so the same flow is skipped however the rest is cut.
 */
#pragma once

#include "decode/pool.h"
#include "decode/shard.h"

struct work_options {
	/* Threads, the reader's included. */
	uint32_t jobs;
	/* In bytes of trace. 0 for the usual. */
	uint64_t chunk_size;
	/* Its flow begins with warm-up batches, which a cursor passes over. */
	struct shard shard;
};

/* What the session's options ask of the flow. */
struct work_needs {
	bool cycles;
	/* A stream then has flow only after workers_head_for(), and all its times are marks. */
	bool windows;
};

struct workers;

/* The decoder has chunk_ops. It outlives them, as does any pool. NULL when memory runs out. */
struct workers *workers_new(const struct decoder *decoder, struct pool *pool,
			    const struct work_options *options, struct work_needs needs);

/* For one thread only. An empty batch is the end, unless the stream has paused. */
MUST_CHECK struct hwt_error *workers_next_batch(struct workers *workers, size_t stream,
						struct batch *batch);

/* For a stream that can be cut, before its first batch and when it has paused. */
MUST_CHECK struct hwt_error *workers_head_for(struct workers *workers, size_t stream,
					      uint64_t first_ns, uint64_t last_ns);

bool workers_is_paused(const struct workers *workers, size_t stream);

/* The rest of it is not wanted. */
void workers_end_stream(struct workers *workers, size_t stream);

/* How much of the trace so far was decoded in chunks that the reader could use. */
uint64_t workers_joined_bytes(const struct workers *workers);

/* Narrows all of a stream's bytes to those in the shard. */
void workers_narrow(const struct workers *workers, size_t stream, uint64_t *start, uint64_t *end);

/* Once all streams have been read. */
struct shard_edges workers_edges(const struct workers *workers);

void workers_free(struct workers *workers);
