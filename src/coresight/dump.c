#include "coresight/dump.h"

#include <inttypes.h>

#include "coresight/dump_packets.h"
#include "coresight/frames.h"

static int compare_places(const void *left, const void *right)
{
	const struct etm_fragment *a = left, *b = right;
	return a->bytes.data != b->bytes.data
		       ? COMPARE((uintptr_t)a->bytes.data, (uintptr_t)b->bytes.data)
		       : COMPARE(a->trace_id, b->trace_id);
}

struct hwt_error *etm_dump_init(struct etm_dump *dump, const struct recording *recording)
{
	*dump = (struct etm_dump){0};
	struct hwt_error *error = etm_find_streams(recording, &dump->streams);
	if (error)
		return error;

	size_t largest = 0;
	vector_for_each(stream, &dump->streams) {
		vector_for_each(fragment, &stream->fragments) {
			largest = MAX(largest, fragment->bytes.size);
			if (!vector_push(&dump->fragments, *fragment))
				return error_no_memory();
		}
	}
	vector_sort(&dump->fragments, compare_places);
	dump->unframed = malloc(largest + UNFRAME_MIN_ROOM);
	return dump->unframed ? NULL : error_no_memory();
}

static void print_heading(const struct etm_fragment *fragment, size_t size, FILE *out)
{
	const struct etm_source *source = fragment->source;
	fprintf(out, ". ... CoreSight %s data", etm_protocol_name(source->protocol));
	if (source->cpu >= 0)
		fprintf(out, " of CPU %d", source->cpu);
	if (fragment->framing != FRAMING_NONE)
		fprintf(out, " with ID %#x", fragment->trace_id);
	fprintf(out, ": size %zu bytes", size);
	if (fragment->framing != FRAMING_NONE)
		fprintf(out, " in %zu bytes of %s", fragment->bytes.size,
			etm_framing_name(fragment->framing));
	fprintf(out, " at 0x%" PRIx64 "\n", fragment->file_offset);
}

static void print_fragment(const struct etm_fragment *fragment, uint8_t *room, FILE *out)
{
	struct unframer unframer = unframer_of(fragment);
	struct bytes trace = {room,
			      unframe(&unframer, room, fragment->bytes.size + UNFRAME_MIN_ROOM)};
	print_heading(fragment, trace.size, out);

	const struct etm_source *source = fragment->source;
	if (source->protocol == ETM_V4 || source->protocol == ETM_ETE)
		etm4_dump(source, trace, out);
	else
		etm3_dump(source, trace, out);
}

static size_t first_fragment_from(const struct etm_dump *dump, uintptr_t place)
{
	size_t low = 0, high = dump->fragments.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if ((uintptr_t)dump->fragments.items[middle].bytes.data < place)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void etm_dump_buffer(const struct etm_dump *dump, struct bytes buffer, FILE *out)
{
	size_t end = first_fragment_from(dump, (uintptr_t)buffer.data + buffer.size);
	for (size_t i = first_fragment_from(dump, (uintptr_t)buffer.data); i < end; i++)
		print_fragment(&dump->fragments.items[i], dump->unframed, out);
}

void etm_dump_warnings(const struct etm_dump *dump, FILE *out)
{
	vector_for_each(warning, &dump->streams.warnings)
		fprintf(out, ". ... %s\n", (*warning)->message);
}

void etm_dump_free(struct etm_dump *dump)
{
	etm_streams_free(&dump->streams);
	vector_free(&dump->fragments);
	free(dump->unframed);
}
