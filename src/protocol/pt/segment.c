#include "protocol/pt/segment.h"

#include "protocol/pt/packet.h"

/* What a buffer adds to the one before. */
struct news {
	struct bytes bytes;
	bool continues;
};

static struct bytes skip(struct bytes bytes, size_t count)
{
	return (struct bytes){bytes.data + count, bytes.size - count};
}

/* From the first PSB on. Empty if there is none. */
static struct bytes from_psb(struct pager *pager, struct bytes bytes)
{
	const uint8_t *psb = pager_search(pager, bytes, pt_find_psb);
	return skip(bytes, psb ? (size_t)(psb - bytes.data) : bytes.size);
}

static struct bytes from_next_psb(struct pager *pager, struct bytes at_psb)
{
	return from_psb(pager, skip(at_psb, PT_PSB_SIZE));
}

bool pt_read_stamp(struct bytes at_psb, uint64_t *tsc)
{
	uint8_t item_size = 0;
	bool found = false;

	/* The next PSB ends this status too, or a run of them would be read once for each. */
	for (at_psb = skip(at_psb, PT_PSB_SIZE); at_psb.size;) {
		struct pt_packet packet = pt_parse_packet(at_psb, &item_size);
		if (packet.type == PT_PSBEND || packet.type == PT_PSB || packet.type == PT_BAD ||
		    packet.type == PT_CUT)
			break;
		if (packet.type == PT_PIP && (packet.payload & PT_PIP_NON_ROOT))
			return false;
		if (packet.type == PT_TSC && !found) {
			*tsc = packet.payload;
			found = true;
		}
		at_psb = skip(at_psb, packet.size);
	}
	return found;
}

/* A TSC packet has 56 bits, and they wrap. */
static bool is_later(uint64_t tsc, uint64_t than)
{
	return (int64_t)((tsc - than) << 8) > 0;
}

/* Whether `buffer` begins with all of `tail` but its padding. If so, the rest is news. */
static bool repeats(struct bytes tail, struct bytes buffer, struct news *news)
{
	size_t size = tail.size;
	while (tail.size - size < PT_MAX_BUFFER_PADDING && !tail.data[size - 1])
		size--;
	if (size > buffer.size || memcmp(tail.data, buffer.data, size) != 0)
		return false;

	/* Zeros that both have were trace after all. */
	while (size < MIN(tail.size, buffer.size) && !buffer.data[size])
		size++;
	*news = (struct news){skip(buffer, size), true};
	return true;
}

/* Without time, the longest tail that the new buffer begins with is taken for the overlap. */
static struct news find_news_by_bytes(struct pager *pager, struct bytes before, struct bytes buffer)
{
	struct news news = {buffer, false};

	for (struct bytes tail = from_psb(pager, before); tail.size;
	     tail = from_next_psb(pager, tail))
		if (repeats(tail, buffer, &news))
			break;
	return news;
}

/* From the last PSB that has a TSC on. Empty if there is none. */
static struct bytes last_stamped_tail(struct pager *pager, struct bytes bytes, uint64_t *tsc)
{
	struct bytes last = {0};

	for (struct bytes tail = from_psb(pager, bytes); tail.size;
	     tail = from_next_psb(pager, tail))
		if (pt_read_stamp(tail, tsc))
			last = tail;
	return last;
}

static struct news find_news(struct pager *pager, struct bytes before, struct bytes buffer)
{
	buffer = from_psb(pager, buffer);

	uint64_t last_tsc = 0;
	struct bytes tail = last_stamped_tail(pager, before, &last_tsc);
	if (!tail.size)
		return find_news_by_bytes(pager, before, buffer);

	for (; buffer.size; buffer = from_next_psb(pager, buffer)) {
		uint64_t tsc;
		struct news news;
		if (!pt_read_stamp(buffer, &tsc))
			continue;
		if (is_later(tsc, last_tsc))
			break;
		if (tsc == last_tsc && repeats(tail, buffer, &news))
			return news;
	}
	return (struct news){buffer, false};
}

static bool follows_lost_buffer(const struct recording *recording,
				const struct trace_buffer *before,
				const struct trace_buffer *buffer)
{
	return recording->is_partial &&
	       buffer->ring_offset > before->ring_offset + before->bytes.size;
}

bool pt_find_segments(const struct recording *recording, const struct trace_queue *queue,
		      pt_segments_t *segments)
{
	struct pager *pager = recording->pager;
	const struct trace_buffer *before = NULL;
	uint64_t offset = 0;

	vector_for_each(buffer, &queue->buffers) {
		struct news news = {buffer->bytes,
				    before && !follows_lost_buffer(recording, before, buffer)};
		if (before && (recording->snapshots || recording->aux_samples))
			news = find_news(pager, before->bytes, buffer->bytes);
		if (!news.bytes.size)
			continue;

		if (!vector_push(segments, (struct pt_segment){news.bytes, buffer, offset,
							       news.continues, .pager = pager}))
			return false;
		offset += news.bytes.size;
		before = buffer;
	}
	return true;
}
