#include "decode/workers.h"

#include "protocol/chunks.h"

enum {
	/* Much longer than the way between two sync points, which each chunk decodes twice. */
	USUAL_CHUNK_SIZE = 256 << 10,
	/* With more slots than this, chunks are shorter, so that their flow still fits. */
	ROOMY_SLOTS = 12,
	/*
	 * The memory for the flow in all slots. A chunk that outgrows its share is left to the
	 * reader.
	 */
	FLOW_BUDGET = 48 << 20,
	MAX_SLOTS = 32,
	MAX_BATCHES = 256,
};

struct stream_chunk {
	struct job job;
	const struct workers *workers;
	bool is_in_use;
	size_t stream;
	uint64_t index;
	/* NULL if the work failed. */
	struct flow_writer *walker;
	struct signature signature;
	/* The walker's count at the seam. */
	uint64_t instructions;
	/* Their memory stays with the slot. */
	struct batch batches[MAX_BATCHES];
	size_t count, given;
};

struct stream_lane {
	/* The shard's bytes. Chunk `n` begins at the first sync point past `n` chunk sizes. */
	uint64_t start, end, chunks;
	/* It ends at a seam, and not with the stream. */
	bool is_cut_short;
	/* The chunks that the reader has come to, and that it or a worker has taken on. */
	uint64_t entered, claimed;

	struct flow_writer *walker;
	struct stream_chunk *playing;
	/* What is added to a walker's count of instructions to give the stream's. */
	uint64_t offset;
	bool is_warming_up, has_ended;
};

struct workers {
	const struct decoder *decoder;
	const struct chunk_ops *ops;
	struct graph *graph;
	uint64_t chunk_size;
	struct stream_lane *lanes;
	struct shard_edges edges;

	/* NULL on one thread, which has no slots. */
	struct pool *pool;
	struct stream_chunk *slots;
	size_t slot_count;
	/* The stream that the reader was last in. */
	size_t focus;
};

static uint64_t seam_before(const struct workers *workers, const struct stream_lane *lane,
			    uint64_t index)
{
	if (index < lane->chunks)
		return lane->start + index * workers->chunk_size;
	return lane->is_cut_short ? lane->end : UINT64_MAX;
}

/* A walker at the first sync point beyond an offset, or at the stream's end. NULL if that fails. */
static struct flow_writer *open_at(const struct workers *workers, struct graph *graph,
				   size_t stream, uint64_t offset, struct batch *scratch)
{
	struct flow_writer *walker = workers->ops->open(workers->decoder, stream, offset);
	struct hwt_error *error = NULL;
	if (!walker)
		return NULL;

	walker->graph = graph;
	walker->seam = offset;
	while (offset && !(error = workers->ops->walk(walker, scratch)) &&
	       !flow_is_at_seam(walker) && !batch_is_empty(scratch))
		;
	if (!error)
		return walker;
	error_free(error);
	workers->ops->close(walker);
	return NULL;
}

static size_t batch_memory(const struct batch *batch)
{
	return batch->steps.capacity * sizeof(step_t) +
	       batch->marks.capacity * sizeof(struct mark) +
	       (batch->times.offsets ? batch->steps.capacity * sizeof(uint32_t) : 0);
}

static void decode_chunk(struct job *job, struct graph *graph, size_t thread)
{
	struct stream_chunk *chunk = (struct stream_chunk *)job;
	const struct workers *workers = chunk->workers;
	const struct stream_lane *lane = &workers->lanes[chunk->stream];
	struct flow_writer *walker =
		open_at(workers, graph, chunk->stream, seam_before(workers, lane, chunk->index),
			chunk->batches);

	(void)thread;
	chunk->walker = walker;
	chunk->count = chunk->given = 0;
	if (!walker)
		return;
	signature_take(&chunk->signature, workers->ops, walker);
	chunk->instructions = flow_instructions(walker);
	walker->seam = seam_before(workers, lane, chunk->index + 1);

	size_t memory = 0, share = FLOW_BUDGET / workers->slot_count;
	while (chunk->count < MAX_BATCHES && memory < share && !flow_is_at_seam(walker)) {
		struct hwt_error *error = workers->ops->walk(walker, &chunk->batches[chunk->count]);
		if (error) {
			/* The reader will meet it too, and report it. */
			error_free(error);
			workers->ops->close(walker);
			chunk->walker = NULL;
		}
		if (error || batch_is_empty(&chunk->batches[chunk->count]))
			return;
		memory += batch_memory(&chunk->batches[chunk->count++]);
	}
	for (size_t i = chunk->count; memory >= share && i < MAX_BATCHES; i++)
		batch_free(&chunk->batches[i]);
}

static struct stream_chunk *find_chunk(struct workers *workers, size_t stream, uint64_t index)
{
	for (size_t i = 0; i < workers->slot_count; i++) {
		struct stream_chunk *chunk = &workers->slots[i];
		if (chunk->is_in_use && chunk->stream == stream && chunk->index == index)
			return chunk;
	}
	return NULL;
}

/* Gives a slot the next chunk of the stream that is being read, or else of one after it. */
static bool claim(struct workers *workers, struct stream_chunk *chunk)
{
	size_t count = workers->decoder->stream_count;

	for (size_t i = 0; i < count; i++) {
		size_t stream = (workers->focus + i) % count;
		struct stream_lane *lane = &workers->lanes[stream];
		if (lane->claimed >= lane->chunks)
			continue;
		chunk->job.run = decode_chunk;
		chunk->workers = workers;
		chunk->is_in_use = true;
		chunk->stream = stream;
		chunk->index = lane->claimed++;
		pool_submit(workers->pool, &chunk->job);
		return true;
	}
	return false;
}

static void fill_slots(struct workers *workers)
{
	for (size_t i = 0; i < workers->slot_count; i++)
		if (!workers->slots[i].is_in_use && !claim(workers, &workers->slots[i]))
			return;
}

static void release(struct workers *workers, struct stream_chunk *chunk)
{
	pool_cancel(workers->pool, &chunk->job);
	if (chunk->walker)
		workers->ops->close(chunk->walker);
	chunk->walker = NULL;
	chunk->is_in_use = false;
}

/* Comes to the stream's next chunk. Returns it once its worker is done, or NULL if it has none. */
static struct stream_chunk *enter_chunk(struct workers *workers, size_t stream)
{
	struct stream_lane *lane = &workers->lanes[stream];
	struct stream_chunk *chunk = find_chunk(workers, stream, lane->entered++);

	/* Where sync points are far apart, the reader has passed chunks that none need take on. */
	uint64_t passed = (lane->walker->synced_at - MIN(lane->start, lane->walker->synced_at)) /
			  workers->chunk_size;
	lane->claimed = MAX(lane->claimed, MAX(lane->entered, passed));
	workers->focus = stream;
	/* The reader's own walker does it for less, as it needs no warm-up and no memory. */
	if (chunk && pool_reader_works(workers->pool) &&
	    pool_withdraw(workers->pool, &chunk->job)) {
		release(workers, chunk);
		chunk = NULL;
	}
	fill_slots(workers);
	if (chunk)
		pool_finish(workers->pool, &chunk->job);
	return chunk;
}

static bool goes_on_from(const struct workers *workers, const struct stream_chunk *chunk,
			 const struct flow_writer *walker)
{
	struct signature signature;

	signature_take(&signature, workers->ops, walker);
	return chunk->walker && !memcmp(&signature, &chunk->signature, sizeof(signature));
}

static void adopt(struct workers *workers, struct stream_lane *lane, struct stream_chunk *chunk)
{
	lane->offset += flow_instructions(lane->walker) - chunk->instructions;
	workers->ops->close(lane->walker);
	lane->walker = chunk->walker;
	lane->walker->graph = workers->graph;
	lane->playing = chunk;
	chunk->walker = NULL;
}

static void cross_seam(struct workers *workers, size_t stream)
{
	struct stream_lane *lane = &workers->lanes[stream];
	struct stream_chunk *chunk = enter_chunk(workers, stream);

	lane->walker->seam = seam_before(workers, lane, lane->entered);
	if (chunk && goes_on_from(workers, chunk, lane->walker))
		adopt(workers, lane, chunk);
	else if (chunk)
		release(workers, chunk);
}

static struct hwt_error *begin_lane(struct workers *workers, size_t stream)
{
	struct stream_lane *lane = &workers->lanes[stream];

	lane->walker =
		shard_open_walker(workers->decoder, stream, lane->start, workers->chunk_size / 8);
	if (!lane->walker)
		return error_no_memory();
	lane->is_warming_up = lane->start > 0;
	if (!lane->is_warming_up)
		cross_seam(workers, stream);
	return NULL;
}

static void end_warm_up(struct workers *workers, size_t stream)
{
	struct stream_lane *lane = &workers->lanes[stream];

	workers->edges.begin = shard_digest(workers->ops, lane->walker);
	lane->is_warming_up = false;
	cross_seam(workers, stream);
}

/* Chunks past the end can have been taken on, as the last sync point may lie well before it. */
static void end_lane(struct workers *workers, size_t stream)
{
	struct stream_lane *lane = &workers->lanes[stream];

	lane->entered = lane->claimed = lane->chunks;
	for (size_t i = 0; i < workers->slot_count; i++)
		if (workers->slots[i].is_in_use && workers->slots[i].stream == stream)
			release(workers, &workers->slots[i]);
	workers->ops->close(lane->walker);
	lane->walker = NULL;
	lane->has_ended = true;
}

static void play(struct workers *workers, struct stream_lane *lane, struct batch *batch)
{
	struct stream_chunk *chunk = lane->playing;

	if (chunk->given == chunk->count) {
		release(workers, chunk);
		fill_slots(workers);
		lane->playing = NULL;
		return;
	}
	struct batch spare = *batch;
	*batch = chunk->batches[chunk->given];
	chunk->batches[chunk->given++] = spare;
}

static void shift_counts(struct batch *batch, uint64_t offset)
{
	batch->instructions += offset;
	vector_for_each(mark, &batch->marks)
		if (mark_has_instructions(mark))
			mark->instructions += offset;
}

/* Can leave the batch empty though the stream goes on, as it does at the end of a chunk. */
static struct hwt_error *advance(struct workers *workers, size_t stream, struct batch *batch)
{
	struct stream_lane *lane = &workers->lanes[stream];
	struct hwt_error *error = NULL;

	if (!lane->walker)
		return begin_lane(workers, stream);
	if (lane->playing) {
		play(workers, lane, batch);
	} else if (!flow_is_at_seam(lane->walker)) {
		error = workers->ops->walk(lane->walker, batch);
		if (batch_is_empty(batch) && !flow_is_at_seam(lane->walker))
			end_lane(workers, stream);
	} else if (lane->is_warming_up) {
		if (shard_is_at_edge(lane->walker))
			end_warm_up(workers, stream);
	} else if (lane->entered < lane->chunks) {
		cross_seam(workers, stream);
	} else if (shard_is_at_edge(lane->walker)) {
		workers->edges.end = shard_digest(workers->ops, lane->walker);
		end_lane(workers, stream);
	}
	shift_counts(batch, lane->offset);
	return error;
}

struct hwt_error *workers_next_batch(struct workers *workers, size_t stream, struct batch *batch)
{
	struct hwt_error *error = NULL;

	batch->steps.count = batch->marks.count = batch->times.base = 0;
	while (!error && batch_is_empty(batch) && !workers->lanes[stream].has_ended)
		error = advance(workers, stream, batch);
	batch->is_warm_up = workers->lanes[stream].is_warming_up && !batch_is_empty(batch);
	return error;
}

struct shard_edges workers_edges(const struct workers *workers)
{
	return workers->edges;
}

/* Returns the count of chunks. */
static uint64_t lay_lanes(struct workers *workers, struct shard shard)
{
	struct shard_span span = shard_span(shard, workers->decoder);
	uint64_t chunks = 0;

	for (size_t i = 0; i < workers->decoder->stream_count; i++) {
		struct shard_part part = shard_next_part(&span, workers->decoder, i);
		uint64_t size = MAX(part.end - part.start, 1);
		workers->lanes[i] = (struct stream_lane){
			.start = part.start,
			.end = part.end,
			.chunks = part.exists ? (size - 1) / workers->chunk_size + 1 : 0,
			.is_cut_short = part.is_cut_short,
			.has_ended = !part.exists,
		};
		chunks += workers->lanes[i].chunks;
	}
	return chunks;
}

void workers_narrow(const struct workers *workers, size_t stream, uint64_t *start, uint64_t *end)
{
	const struct stream_lane *lane = &workers->lanes[stream];

	if (!lane->chunks) {
		*end = *start;
	} else if (lane->end) {
		*start = lane->start;
		*end = lane->end;
	}
}

static size_t slots_for(size_t helpers)
{
	return MIN(3 * helpers + 3, MAX_SLOTS);
}

/* Shards are cut by bytes and not by chunks, so they need not agree on this size. */
static uint64_t chunk_size_for(const struct work_options *options)
{
	size_t slots = slots_for(MAX(options->jobs, 1) - 1);

	if (options->chunk_size)
		return options->chunk_size;
	return (uint64_t)USUAL_CHUNK_SIZE * ROOMY_SLOTS / MAX(slots, ROOMY_SLOTS);
}

struct workers *workers_new(const struct decoder *decoder, struct graph *graph, struct pool *pool,
			    const struct work_options *options)
{
	struct workers *workers = malloc(sizeof(*workers));
	if (!workers)
		return NULL;

	*workers = (struct workers){
		.decoder = decoder,
		.ops = decoder->chunk_ops,
		.graph = graph,
		.chunk_size = chunk_size_for(options),
		.lanes = calloc(decoder->stream_count + 1, sizeof(struct stream_lane)),
		.pool = pool,
	};
	if (!workers->lanes) {
		free(workers);
		return NULL;
	}
	uint64_t chunks = lay_lanes(workers, options->shard);
	size_t slots = pool && chunks > 1 ? slots_for(MIN(pool_size(pool), chunks) - 1) : 0;

	/* Without slots, the reader does all the work. */
	workers->slots = slots ? calloc(slots, sizeof(*workers->slots)) : NULL;
	workers->slot_count = workers->slots ? slots : 0;
	return workers;
}

void workers_free(struct workers *workers)
{
	if (!workers)
		return;

	for (size_t i = 0; i < workers->slot_count; i++)
		pool_withdraw(workers->pool, &workers->slots[i].job);
	for (size_t i = 0; i < workers->slot_count; i++) {
		release(workers, &workers->slots[i]);
		for (size_t j = 0; j < MAX_BATCHES; j++)
			batch_free(&workers->slots[i].batches[j]);
	}
	for (size_t i = 0; i < workers->decoder->stream_count; i++)
		if (workers->lanes[i].walker)
			workers->ops->close(workers->lanes[i].walker);
	free(workers->slots);
	free(workers->lanes);
	free(workers);
}
