#include "input/snapshot/images.h"

#include <inttypes.h>

#include "input/opening.h"
#include "input/raw/placed_code.h"

static void lay_over(uint8_t *memory, const struct placed_code *code,
		     const struct placed_code *dump)
{
	uint64_t start = MAX(code->address, dump->address);
	uint64_t in_code = start - code->address, in_dump = start - dump->address;

	if (in_code < code->bytes.size && in_dump < dump->bytes.size)
		memcpy(memory + in_code, dump->bytes.data + in_dump,
		       MIN(code->bytes.size - in_code, dump->bytes.size - in_dump));
}

/* Adds to `*differing` the bytes that the dumps change. */
static bool take_dumped_bytes(struct recording *recording, size_t dump_count,
			      struct placed_code *code, size_t *differing, uint64_t *first)
{
	uint8_t *memory = arena_alloc(&recording->arena, code->bytes.size);
	if (!memory)
		return false;

	memcpy(memory, code->bytes.data, code->bytes.size);
	for (size_t i = 0; i < dump_count; i++)
		lay_over(memory, code, &recording->placed_code.items[i]);
	for (size_t i = 0; i < code->bytes.size; i++)
		if (memory[i] != code->bytes.data[i] && !(*differing)++)
			*first = code->address + i;
	code->bytes.data = memory;
	return true;
}

struct hwt_error *snapshot_place_image(struct recording *recording, size_t dump_count,
				       const char *spec)
{
	size_t before = recording->placed_code.count, differing = 0;
	uint64_t first = 0;
	struct hwt_error *error = placed_code_add_image(recording, spec);

	for (size_t i = before; !error && i < recording->placed_code.count; i++)
		if (!take_dumped_bytes(recording, dump_count, &recording->placed_code.items[i],
				       &differing, &first))
			error = error_no_memory();
	if (error || !differing)
		return error;
	return opening_warn(recording,
			    "its memory differs from %s in %zu byte%s, from %#" PRIx64
			    " on. The memory is decoded; if the image is of another build, its "
			    "symbols and lines are wrong",
			    spec, differing, differing == 1 ? "" : "s", first);
}
