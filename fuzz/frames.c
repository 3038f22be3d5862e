/* CoreSight's frames. The input is read in each framing, and the framing is guessed. */
#include "protocol/coresight/frames.h"

#include "common.h"

enum {
	/* More sources only repeat the same work. */
	MAX_SOURCES = 3
};

/* All that is left, through a block of the heap that has just the room promised. */
static size_t take_all(struct unframer unframer, size_t room, uint8_t *out)
{
	uint8_t *piece = malloc(room);
	size_t total = 0;

	REQUIRE(piece);
	for (size_t size; (size = unframe(&unframer, piece, room)); total += size) {
		REQUIRE(size <= room && total + size <= unframer.fragment->bytes.size);
		memcpy(out + total, piece, size);
	}
	free(piece);
	return total;
}

/* Frames in memory, a byte at a time, as the architecture describes them. */
static size_t take_plainly(struct bytes frames, uint8_t wanted, uint8_t *out)
{
	static const char barrier[] =
		"\xff\xff\xff\x7f\xff\xff\xff\x7f\xff\xff\xff\x7f\xff\xff\xff\x7f";
	size_t total = 0;
	uint8_t current = 0;

	for (size_t at = 0; at + FRAME_SIZE <= frames.size; at += FRAME_SIZE) {
		const uint8_t *frame = frames.data + at;
		if (!memcmp(frame, barrier, FRAME_SIZE)) {
			current = 0;
			continue;
		}
		for (size_t i = 0; i < FRAME_SIZE; i += 2) {
			bool flag = frame[FRAME_SIZE - 1] >> i / 2 & 1;
			uint8_t before = current;
			if (frame[i] & 1)
				current = frame[i] >> 1;
			else if (current == wanted)
				out[total++] = frame[i] | flag;
			if (i + 2 < FRAME_SIZE && (flag ? before : current) == wanted)
				out[total++] = frame[i + 1];
		}
	}
	return total;
}

static void check_memory(const struct etm_fragment *fragment, struct bytes trace, uint8_t *scratch)
{
	REQUIRE(take_plainly(fragment->bytes, fragment->trace_id, scratch) == trace.size);
	REQUIRE(!memcmp(scratch, trace.data, trace.size));

	struct unframer skipping = unframer_of(fragment);
	REQUIRE(unframer_skip_to(&skipping, fragment->bytes.size / 2));
	size_t rest = take_all(skipping, UNFRAME_MIN_ROOM, scratch);
	REQUIRE(rest <= trace.size && !memcmp(scratch, trace.data + trace.size - rest, rest));
}

static void check_source(const struct etm_fragment *fragment)
{
	uint8_t *whole = malloc(fragment->bytes.size + 1),
		*other = malloc(fragment->bytes.size + 1);

	REQUIRE(whole && other);
	size_t size =
		take_all(unframer_of(fragment), fragment->bytes.size + UNFRAME_MIN_ROOM, whole);
	REQUIRE(unframed_size(fragment) == size);
	REQUIRE(take_all(unframer_of(fragment), UNFRAME_MIN_ROOM, other) == size);
	REQUIRE(!memcmp(whole, other, size));
	if (fragment->framing == FRAMING_MEMORY)
		check_memory(fragment, (struct bytes){whole, size}, other);
	free(whole);
	free(other);
}

static void check_framing(struct etm_fragment fragment)
{
	struct frame_survey survey;
	size_t surveyed = frames_survey(&fragment, &survey);

	REQUIRE(surveyed <= fragment.bytes.size && (surveyed || !fragment.bytes.size));
	for (size_t i = 0; i < MIN(survey.count, MAX_SOURCES); i++) {
		fragment.trace_id = survey.ids[i];
		REQUIRE(etm_is_source_id(fragment.trace_id));
		check_source(&fragment);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct etm_fragment fragment = {.bytes = {data, size}, .pager = pager_new()};

	REQUIRE(fragment.pager && guess_framing(fragment.bytes) <= FRAMING_DSTREAM);
	check_source(&fragment);
	while (fragment.framing++ < FRAMING_DSTREAM)
		check_framing(fragment);
	pager_free(fragment.pager);
	return 0;
}
