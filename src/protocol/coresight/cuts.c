#include "protocol/coresight/cuts.h"

#include "input/perf/queues.h"
#include "protocol/coresight/frames.h"
#include "protocol/coresight/packet.h"

enum {
	AUX_FLAG_UNFRAMED = 0x100,
	/* An AUXTRACE record is padded with zeros to a multiple of this. */
	AUXTRACE_ALIGNMENT = 8,
};

/* The part of a ring that an AUX record describes. */
struct span {
	uint64_t start, end;
	moment_t record;
	enum etm_framing framing;
};

/* What the AUX records say of one queue. */
struct ring {
	const struct trace_queue *queue;
	/* By rising end. None is empty. */
	VECTOR(struct span) spans;
	/* For bytes that no record describes. */
	enum etm_framing framing;
	moment_t latest_record;
};

struct cutter {
	const struct recording *recording;
	/* One for each queue. */
	struct ring *rings;
	uint64_t announced, found;
	struct etm_cuts *cuts;
};

static struct ring *ring_of(const struct cutter *cutter, const struct record *aux)
{
	const struct trace_queue *queue = perf_queue_of_aux(cutter->recording, aux);
	return queue ? &cutter->rings[queue - cutter->recording->queues.items] : NULL;
}

static struct span span_of(const struct record *record, moment_t index)
{
	uint64_t offset = record->aux.offset, size = record->aux.size;
	struct span span = {
		.start = offset,
		.end = offset + MIN(size, UINT64_MAX - offset),
		.record = index,
		.framing = record->aux.flags & AUX_FLAG_UNFRAMED ? FRAMING_NONE : FRAMING_MEMORY,
	};
	/* In a ring that overwrites itself, the offset is that of the end. */
	if (record->aux.flags & PERF_AUX_FLAG_OVERWRITE) {
		span.start = offset - MIN(size, offset);
		span.end = offset;
	}
	return span;
}

static bool collect_spans(struct cutter *cutter)
{
	for (moment_t i = 0; i < cutter->recording->sideband.count; i++) {
		if (recording_record_type(cutter->recording, i) != PERF_RECORD_AUX)
			continue;
		struct record record;
		recording_record(cutter->recording, i, &record);
		struct span span = span_of(&record, i);
		cutter->announced += span.end - span.start;

		struct ring *ring = ring_of(cutter, &record);
		if (!ring)
			continue;
		/* An empty record need not have the flag, so it counts only if it is alone. */
		if (span.start < span.end || (!ring->spans.count && span.framing == FRAMING_NONE))
			ring->framing = span.framing;
		if (span.start < span.end && !vector_push(&ring->spans, span))
			return false;
	}
	return true;
}

static int compare_spans(const void *left, const void *right)
{
	const struct span *a = left, *b = right;
	return a->end != b->end ? COMPARE(a->end, b->end) : COMPARE(a->record, b->record);
}

/* The first span that ends after `offset`, or NULL. */
static const struct span *span_after(const struct ring *ring, uint64_t offset)
{
	size_t low = 0, high = ring->spans.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (ring->spans.items[middle].end > offset)
			high = middle;
		else
			low = middle + 1;
	}
	return low < ring->spans.count ? &ring->spans.items[low] : NULL;
}

static struct trace_buffer without_padding(struct pager *pager, const struct ring *ring,
					   struct trace_buffer buffer)
{
	struct bytes bytes = buffer.bytes;
	for (size_t cut = 0; cut < MIN(AUXTRACE_ALIGNMENT, bytes.size); cut++) {
		uint64_t end = buffer.ring_offset + bytes.size - cut;
		const struct span *span = span_after(ring, end - 1);
		if (span && span->end == end) {
			buffer.bytes.size -= cut;
			break;
		}
		pager_note(pager, &bytes.data[bytes.size - cut - 1]);
		if (bytes.data[bytes.size - cut - 1])
			break;
	}
	return buffer;
}

static bool are_equal(struct pager *pager, const uint8_t *one, const uint8_t *other, size_t size)
{
	for (size_t at = 0; at < size; at += PAGER_STRIDE) {
		struct bytes stride = pager_stride(pager, (struct bytes){one + at, size - at});
		pager_stride(pager, (struct bytes){other + at, size - at});
		if (memcmp(stride.data, other + at, stride.size) != 0)
			return false;
	}
	return true;
}

/*
 * How many bytes at the start of a snapshot were in the one before. Offsets alone do not prove it,
 * as older kernels let them wrap.
 */
static size_t repeated_bytes(struct pager *pager, const struct trace_buffer *before,
			     const struct trace_buffer *buffer)
{
	uint64_t advance = buffer->ring_offset - before->ring_offset;
	uint64_t retreat = before->ring_offset - buffer->ring_offset;
	size_t old = advance < before->bytes.size ? advance : 0;
	size_t new = retreat < buffer->bytes.size ? retreat : 0;
	if (!before->bytes.size || (advance && !old && !new))
		return 0;
	size_t size = MIN(before->bytes.size - old, buffer->bytes.size - new);
	return are_equal(pager, before->bytes.data + old, buffer->bytes.data + new, size)
		       ? new + size
		       : 0;
}

static void describe(const struct recording *recording, const struct span *span,
		     struct etm_cut *cut)
{
	struct record record;
	recording_record(recording, span->record, &record);
	cut->fragment.framing = span->framing;
	cut->fragment.record = span->record;
	cut->fragment.record_ns = record.time;
	if (record.tid >= 0)
		cut->fragment.tid = record.tid;
	if (cut->cpu < 0)
		cut->cpu = record.cpu;
}

/* Cuts from `from` to the next edge of a span, and returns where that is in the buffer. */
static size_t next_cut(struct cutter *cutter, struct ring *ring, const struct trace_buffer *buffer,
		       size_t from, struct etm_cut *cut)
{
	const struct trace_queue *queue = ring->queue;
	*cut = (struct etm_cut){.queue = queue, .cpu = queue->cpu};
	cut->fragment.framing = ring->framing;
	cut->fragment.tid = queue->cpu < 0 ? queue->tid : -1;
	cut->fragment.record = (moment_t)cutter->recording->sideband.count;

	uint64_t offset = buffer->ring_offset + from;
	size_t size = buffer->bytes.size - from, partial_frame = 0;
	const struct span *span = span_after(ring, offset);
	if (span && span->start <= offset) {
		size = MIN(size, span->end - offset);
		partial_frame = (span->start - offset) % FRAME_SIZE;
		describe(cutter->recording, span, cut);
		ring->latest_record = MAX(ring->latest_record, span->record);
		cutter->found += size;
	} else if (span && span->start - offset <= size) {
		size = span->start - offset;
		partial_frame = from ? 0 : size % FRAME_SIZE;
	}

	size_t skip = cut->fragment.framing == FRAMING_NONE ? 0 : MIN(partial_frame, size);
	cut->fragment.bytes = (struct bytes){buffer->bytes.data + from + skip, size - skip};
	cut->fragment.file_offset = buffer->file_offset + from + skip;
	cut->order = ring->latest_record;
	return from + size;
}

/* A file can be cut before a ring's first AUX record. Only a TRBE writes no frames. */
static void guess_lost_framing(const struct recording *recording, struct ring *ring)
{
	if (!recording->is_partial || ring->spans.count || !ring->queue->buffers.count)
		return;
	struct bytes bytes = ring->queue->buffers.items[0].bytes;
	/* Frames begin with an id, and bare trace with a sync. */
	if (etm_find_async((struct bytes){bytes.data, MIN(bytes.size, ETM_ASYNC_SIZE)}))
		ring->framing = FRAMING_NONE;
}

static bool cut_ring(struct cutter *cutter, struct ring *ring)
{
	guess_lost_framing(cutter->recording, ring);
	vector_sort(&ring->spans, compare_spans);
	struct pager *pager = cutter->recording->pager;
	struct trace_buffer before = {0};
	vector_for_each(padded, &ring->queue->buffers) {
		struct trace_buffer buffer = without_padding(pager, ring, *padded);
		size_t from =
			cutter->recording->snapshots ? repeated_bytes(pager, &before, &buffer) : 0;
		while (from < buffer.bytes.size) {
			struct etm_cut cut;
			from = next_cut(cutter, ring, &buffer, from, &cut);
			if (cut.fragment.bytes.size && !vector_push(&cutter->cuts->list, cut))
				return false;
		}
		before = buffer;
	}
	return true;
}

static int compare_cuts(const void *left, const void *right)
{
	const struct etm_cut *a = left, *b = right;
	if (a->order != b->order)
		return COMPARE(a->order, b->order);
	return COMPARE(a->fragment.file_offset, b->fragment.file_offset);
}

struct hwt_error *etm_cut_buffers(const struct recording *recording, struct etm_cuts *cuts)
{
	*cuts = (struct etm_cuts){0};
	size_t count = recording->queues.count;

	struct cutter cutter = {.recording = recording,
				.rings = calloc(count + 1, sizeof(struct ring)),
				.cuts = cuts};
	if (!cutter.rings)
		return error_no_memory();

	for (size_t i = 0; i < count; i++)
		cutter.rings[i] = (struct ring){.queue = &recording->queues.items[i],
						.framing = FRAMING_MEMORY};
	bool done = collect_spans(&cutter);
	for (size_t i = 0; i < count; i++) {
		done = done && cut_ring(&cutter, &cutter.rings[i]);
		vector_free(&cutter.rings[i].spans);
	}
	free(cutter.rings);

	vector_sort(&cuts->list, compare_cuts);
	if (!recording->snapshots && !recording->is_partial && cutter.announced > cutter.found)
		cuts->missing = cutter.announced - cutter.found;
	return done ? NULL : error_no_memory();
}
