/*
 * Shards are equal parts of a recording's streams laid end to end, which different machines decode.
 * The workers use this to find a shard's bytes, and to start a walker in the middle of a stream.
 *
 * Two shards meet at an edge: the first sync point beyond their cut that is not inside a block. No
 * walker is at hand to tell the later one its state there. So it decodes a warm-up, from far enough
 * back that starting earlier changes nothing. Both note a digest of their state, for `merge` to
 * compare.
 */
#pragma once

#include "protocol/chunks.h"
#include "protocol/decoder.h"

struct shard {
	/* Counted from 0. 0 of 0 is the whole recording. */
	uint32_t index, count;
};

/* The digests of the walker's state. 0 where an edge lies between streams. */
struct shard_edges {
	uint64_t begin, end;
};

/* The shard's bytes, counted from the start of one stream. */
struct shard_span {
	int64_t from, to;
};

/* What a shard has of one stream. */
struct shard_part {
	bool exists;
	/* Both 0 for a stream that cannot be cut. */
	uint64_t start, end;
	bool is_cut_short;
};

/* The shards' shares add up to the total. */
uint64_t shard_share(struct shard shard, uint64_t total);

/* As seen from the first stream. */
struct shard_span shard_span(struct shard shard, const struct decoder *decoder);

/* For each stream in turn, as it moves the span on to the next. */
struct shard_part shard_next_part(struct shard_span *span, const struct decoder *decoder,
				  size_t stream);

/*
 * A walker whose seam is the cut, and which will have settled by then. It starts at least `lead`
 * bytes earlier. NULL when memory runs out.
 */
struct flow_writer *shard_open_walker(const struct decoder *decoder, size_t stream, uint64_t cut,
				      uint64_t lead);

/* For a walker whose seam is a cut. It puts off a seam that is no edge. */
bool shard_is_at_edge(struct flow_writer *walker);

/* Unlike a signature, it is the same in every process. Never 0. */
uint64_t shard_digest(const struct chunk_ops *ops, const struct flow_writer *walker);
