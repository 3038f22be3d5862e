#include "protocol/coresight/dump.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/file.h"
#include "input/spool.h"
#include "protocol/coresight/dump_packets.h"
#include "protocol/coresight/frames.h"
#include "protocol/coresight/streams.h"

enum {
	/* A larger fragment is unframed into a temporary file. */
	MAX_ROOM = 16 << 20
};

struct etm_dump {
	etm_streams_t streams;
	/* Copies of all their fragments, by their place in memory and then by id. */
	VECTOR(struct etm_fragment) fragments;
	/* Room for the largest of them. */
	uint8_t *unframed;
};

static int compare_places(const void *left, const void *right)
{
	const struct etm_fragment *a = left, *b = right;
	return a->bytes.data != b->bytes.data
		       ? COMPARE((uintptr_t)a->bytes.data, (uintptr_t)b->bytes.data)
		       : COMPARE(a->trace_id, b->trace_id);
}

struct hwt_error *etm_dump_open(const struct recording *recording, void **state)
{
	struct etm_dump *dump = *state = calloc(1, sizeof(*dump));
	if (!dump)
		return error_no_memory();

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
	dump->unframed = malloc(MIN(largest, MAX_ROOM) + UNFRAME_MIN_ROOM);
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

static void print_trace(const struct etm_fragment *fragment, struct pager *pager,
			struct bytes trace, FILE *out)
{
	const struct etm_source *source = fragment->source;

	print_heading(fragment, trace.size, out);
	if (source->protocol == ETM_V4 || source->protocol == ETM_ETE)
		etm4_dump(source, pager, trace, out);
	else
		etm3_dump(source, pager, trace, out);
}

static struct hwt_error *unframe_to_file(const struct etm_fragment *fragment, uint8_t *room,
					 struct bytes *trace)
{
	int spool;
	struct hwt_error *error = spool_create(&spool);
	if (error)
		return error;

	struct unframer unframer = unframer_of(fragment);
	for (size_t size; !error && (size = unframe(&unframer, room, MAX_ROOM));)
		error = spool_write(spool, (struct bytes){room, size});
	if (!error)
		error = file_map_fd(spool, "a temporary file", trace);
	close(spool);
	return error;
}

static struct hwt_error *print_large_fragment(const struct etm_fragment *fragment, uint8_t *room,
					      FILE *out)
{
	struct bytes trace = {0};
	struct hwt_error *error = unframe_to_file(fragment, room, &trace);
	if (error)
		return error;

	struct pager *pager = pager_new();
	if (pager && pager_add(pager, trace))
		print_trace(fragment, pager, trace, out);
	else
		error = error_no_memory();
	pager_free(pager);
	file_unmap(&trace);
	return error;
}

static struct hwt_error *print_fragment(const struct etm_fragment *fragment, uint8_t *room,
					FILE *out)
{
	struct bytes trace = fragment->bytes;

	if (fragment->framing != FRAMING_NONE) {
		if (trace.size > MAX_ROOM)
			return print_large_fragment(fragment, room, out);
		struct unframer unframer = unframer_of(fragment);
		trace = (struct bytes){room,
				       unframe(&unframer, room, trace.size + UNFRAME_MIN_ROOM)};
	}
	print_trace(fragment, fragment->pager, trace, out);
	return NULL;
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

struct hwt_error *etm_dump_buffer(const struct recording *recording, void *state,
				  struct bytes buffer, FILE *out)
{
	(void)recording;
	const struct etm_dump *dump = state;
	struct hwt_error *error = NULL;
	size_t end = first_fragment_from(dump, (uintptr_t)buffer.data + buffer.size);
	for (size_t i = first_fragment_from(dump, (uintptr_t)buffer.data); !error && i < end; i++)
		error = print_fragment(&dump->fragments.items[i], dump->unframed, out);
	return error;
}

void etm_dump_warnings(void *state, FILE *out)
{
	const struct etm_dump *dump = state;
	vector_for_each(warning, &dump->streams.warnings)
		fprintf(out, ". ... %s\n", (*warning)->message);
}

void etm_dump_close(void *state)
{
	struct etm_dump *dump = state;
	if (!dump)
		return;

	etm_streams_free(&dump->streams);
	vector_free(&dump->fragments);
	free(dump->unframed);
	free(dump);
}
