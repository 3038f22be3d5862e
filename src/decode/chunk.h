/*
 * One chunk of a stream as a job for the pool: a walker that starts a little before the chunk, and
 * the flow that it makes from one seam to the next. The reader tries to join it to the stream's
 * true walker with chunk_join(), and then takes its batches in turn. workers.h decides which chunks
 * there are.
 */
#pragma once

#include "decode/pool.h"
#include "protocol/chunks.h"
#include "protocol/decoder.h"

enum {
	CHUNK_MAX_BATCHES = 512
};

struct chunk_batch {
	struct batch batch;
	/* Some of its marks have a count of instructions. Most of PT's batches have none. */
	bool has_counts;
};

struct stream_chunk {
	struct job job;

	/* What is asked for. It begins and ends at the first sync points beyond these offsets. */
	const struct decoder *decoder;
	size_t stream;
	uint64_t from, to;
	/* If the flow needs more memory than this, the rest is left to the reader. */
	size_t most_memory;
	bool counts_cycles, needs_time_marks;

	/* NULL if the work failed. */
	struct flow_writer *walker;
	/* The walker's state at the first seam. */
	struct signature signature;
	uint64_t instructions, synced_at;
	/* The memory of the first `count`. The rest keep theirs for the next chunk. */
	size_t memory;
	size_t count, given;
	struct chunk_batch batches[CHUNK_MAX_BATCHES];
};

/* For `job.run`. */
void chunk_decode(struct job *job, struct graph *graph, size_t thread);

/*
 * If the chunk goes on from where the stream's true walker stands, its own walker takes that one's
 * place, and `offset` grows by what the new one has not counted. Says whether it did.
 */
bool chunk_join(struct stream_chunk *chunk, struct flow_writer **walker, uint64_t *offset);

/* Swaps a batch for the next one of a joined chunk. False if there is none. */
bool chunk_play(struct stream_chunk *chunk, struct batch *batch, uint64_t offset);

/* Adds to all counts of instructions in a batch. */
void batch_shift_counts(struct batch *batch, uint64_t offset);

/* Closes its walker, if it still has one. The job is no longer in the pool. */
void chunk_drop(struct stream_chunk *chunk);

void chunk_free_batches(struct stream_chunk *chunk);
