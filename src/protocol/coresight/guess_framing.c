/*
 * In a frame, an odd byte at an even place names a source. Real frames name a few sources over and
 * over. Other bytes, read as frames, name all sorts, among them the IDs that are reserved.
 */
#include "protocol/coresight/guess_framing.h"

#include "base/compiler.h"
#include "protocol/coresight/names.h"

enum {
	LARGE_SAMPLE = 1 << 20,
	SMALL_SAMPLE = 512,
	FRAME_SIZE = 16,
	FULL_SYNC = 0x7fffffff,
	HALF_SYNC = 0x7fff,
	DSTREAM_BLOCK = 512,
	DSTREAM_PAYLOAD = 504,
	TRIGGER_ID = 0x7d,
};

struct evidence {
	size_t frames;
	/* Reserved IDs, and syncs in the middle of a frame. */
	size_t faults;
	size_t mentions, sources;
	bool seen[ETM_LAST_TRACE_ID + 1];
};

static void note_id(struct evidence *evidence, unsigned id)
{
	if (id > ETM_LAST_TRACE_ID) {
		evidence->faults += id != TRIGGER_ID;
	} else if (id) {
		evidence->mentions++;
		evidence->sources += !evidence->seen[id];
		evidence->seen[id] = true;
	}
}

/* Some drivers pad their buffers with ones. */
static bool is_filler(struct bytes dump, size_t at)
{
	return at + FRAME_SIZE <= dump.size && load_le(dump.data + at, 8) == UINT64_MAX &&
	       load_le(dump.data + at + 8, 8) == UINT64_MAX;
}

static struct evidence read_as(enum etm_framing framing, struct bytes dump)
{
	struct evidence evidence = {0};
	bool in_step = framing == FRAMING_MEMORY;
	size_t filled = 0;

	for (size_t at = 0; at + 2 <= dump.size;) {
		const uint8_t *next = dump.data + at;
		bool in_footer =
			framing == FRAMING_DSTREAM && at % DSTREAM_BLOCK >= DSTREAM_PAYLOAD;
		bool at_sync = at + 4 <= dump.size && load_le(next, 4) == FULL_SYNC;

		if (in_footer || !(in_step || at_sync)) {
			at++;
		} else if (at_sync) {
			/* In memory, syncs come only as whole frames of them. */
			bool stray = framing == FRAMING_MEMORY && (at + 4) % FRAME_SIZE &&
				     at + 8 <= dump.size && load_le(next + 4, 4) != FULL_SYNC;

			evidence.faults += filled || stray;
			in_step = true;
			filled = 0;
			at += 4;
		} else if (!filled && is_filler(dump, at)) {
			at += FRAME_SIZE;
		} else if (framing != FRAMING_MEMORY && load_le(next, 2) == HALF_SYNC) {
			at += 2;
		} else {
			if (*next & 1)
				note_id(&evidence, *next >> 1);
			filled = (filled + 2) % FRAME_SIZE;
			evidence.frames += !filled;
			at += 2;
		}
	}
	return evidence;
}

static bool is_plausible(const struct evidence *evidence)
{
	bool few_sources = evidence->sources <= 2 || evidence->sources * 3 <= evidence->mentions;

	return evidence->sources && few_sources && evidence->faults * 64 < evidence->frames;
}

/* Every protocol's alignment packet is five zeros or more, and then 0x80. */
static bool begins_with_alignment(struct bytes dump)
{
	size_t zeros = 0;

	while (zeros < dump.size && !dump.data[zeros])
		zeros++;
	return zeros >= 5 && zeros < dump.size && dump.data[zeros] == 0x80;
}

static enum etm_framing best_fit(struct bytes dump, size_t sample_size)
{
	enum etm_framing best = FRAMING_NONE;
	size_t fewest_faults = SIZE_MAX;

	dump.size = MIN(dump.size, sample_size);
	for (enum etm_framing framing = FRAMING_MEMORY; framing <= FRAMING_DSTREAM; framing++) {
		struct evidence evidence = read_as(framing, dump);

		if (is_plausible(&evidence) && evidence.faults < fewest_faults) {
			best = framing;
			fewest_faults = evidence.faults;
		}
	}
	return best;
}

enum etm_framing guess_framing(struct bytes dump)
{
	if (begins_with_alignment(dump))
		return FRAMING_NONE;

	/* In a buffer that was not filled, whatever the memory held before follows the frames. */
	enum etm_framing framing = best_fit(dump, LARGE_SAMPLE);
	return framing != FRAMING_NONE ? framing : best_fit(dump, SMALL_SAMPLE);
}
