#include "decode/shard.h"

#include "base/digest.h"

enum {
	LEAD_GROWTH = 4
};

/* total * index / count, in a way that cannot overflow. */
static uint64_t cut_before(uint32_t index, uint32_t count, uint64_t total)
{
	return total / count * index + total % count * index / count;
}

uint64_t shard_share(struct shard shard, uint64_t total)
{
	if (!shard.count)
		return total;
	return cut_before(shard.index + 1, shard.count, total) -
	       cut_before(shard.index, shard.count, total);
}

struct shard_span shard_span(struct shard shard, const struct decoder *decoder)
{
	struct shard_span span = {0, INT64_MAX};
	uint64_t total = 0;

	for (size_t i = 0; i < decoder->stream_count; i++)
		total += decoder->chunk_ops->stream_size(decoder, i);
	if (shard.index)
		span.from = (int64_t)cut_before(shard.index, shard.count, total);
	if (shard.index + 1 < shard.count)
		span.to = (int64_t)cut_before(shard.index + 1, shard.count, total);
	return span;
}

struct shard_part shard_next_part(struct shard_span *span, const struct decoder *decoder,
				  size_t stream)
{
	int64_t size = (int64_t)decoder->chunk_ops->stream_size(decoder, stream);
	int64_t from = span->from, to = span->to;

	*span = (struct shard_span){from - size, to - size};
	if (!size || !decoder->chunk_ops->can_cut(decoder, stream))
		return (struct shard_part){.exists = from <= 0 && to > 0};
	/* Even a part of no bytes has edges, which its neighbours must agree with. */
	if (from >= size || to <= 0)
		return (struct shard_part){0};
	return (struct shard_part){true, MAX(from, 0), MIN(to, size), to < size};
}

bool shard_is_at_edge(struct flow_writer *walker)
{
	if (flow_is_at_seam(walker) && walker->ran)
		walker->seam = walker->synced_at;
	return flow_is_at_seam(walker);
}

uint64_t shard_digest(const struct chunk_ops *ops, const struct flow_writer *walker)
{
	const struct context *context = &walker->context;
	struct signature signature = {0};
	uint64_t digest = digest_string(DIGEST_START, context->task.comm);

	SIGN(&signature, walker->synced_at, walker->block->address, walker->block->isa,
	     walker->space, context->cpu, context->task.pid, context->task.tid,
	     context->task.space);
	ops->sign(walker, &signature);
	for (size_t i = 0; i < signature.count; i++)
		digest = digest_number(digest, signature.words[i]);
	return digest | 1;
}

/* How a walker fared that started early. Both are 0 if it never came so far. */
struct trial {
	uint64_t first_sync, digest;
};

/* False if the stream ends first, or if the walk fails, as the real one then will. */
static bool walk_to_edge(const struct chunk_ops *ops, struct flow_writer *walker, uint64_t cut,
			 struct batch *scratch)
{
	for (walker->seam = cut; !shard_is_at_edge(walker);) {
		struct hwt_error *error = ops->walk(walker, scratch);
		bool is_over = error || (batch_is_empty(scratch) && !flow_is_at_seam(walker));
		error_free(error);
		if (is_over)
			return false;
	}
	return true;
}

static struct trial try_from(const struct decoder *decoder, size_t stream, uint64_t start,
			     uint64_t cut)
{
	const struct chunk_ops *ops = decoder->chunk_ops;
	struct flow_writer *walker = ops->open(decoder, stream, start);
	struct batch scratch = {0};
	struct trial trial = {0};
	if (!walker)
		return trial;

	if (walk_to_edge(ops, walker, start, &scratch))
		trial.first_sync = walker->synced_at;
	if (trial.first_sync && walk_to_edge(ops, walker, cut, &scratch))
		trial.digest = shard_digest(ops, walker);
	ops->close(walker);
	batch_free(&scratch);
	return trial;
}

/* Goes back until two walkers agree that began at different sync points before the cut. */
static uint64_t find_start(const struct decoder *decoder, size_t stream, uint64_t cut,
			   uint64_t lead)
{
	struct trial later = {0};

	for (; lead < cut; lead = MIN(lead, UINT64_MAX / LEAD_GROWTH) * LEAD_GROWTH) {
		struct trial trial = try_from(decoder, stream, cut - lead, cut);
		if (trial.first_sync < later.first_sync && later.first_sync <= cut &&
		    trial.digest == later.digest)
			return cut - lead;
		later = trial;
	}
	return 0;
}

struct flow_writer *shard_open_walker(const struct decoder *decoder, size_t stream, uint64_t cut,
				      uint64_t lead)
{
	uint64_t start = find_start(decoder, stream, cut, MAX(lead, 1));
	struct flow_writer *walker = decoder->chunk_ops->open(decoder, stream, start);

	if (walker)
		walker->seam = cut;
	return walker;
}
