#include "image/jit_image.h"

#include "base/line_reader.h"
#include "image/locate/locate.h"

struct image *jit_image_of(struct image_set *set, const struct jitdump *dump)
{
	struct image *image = image_set_named(set, IMAGE_JITDUMP, dump->name);
	if (!image || image->jitdump)
		return image;

	image->jitdump = dump;
	image->bytes = dump->bytes;
	image->state = IMAGE_FOUND;
	struct image_attempt attempt = {.path = dump->path, .outcome = IMAGE_FOUND};
	return vector_push(&image->attempts, attempt) ? image : NULL;
}

/* A JIT that keeps code unwritable maps a memfd twice. */
bool image_is_scratch(const struct image *image)
{
	return image->kind == IMAGE_ANONYMOUS ||
	       !strncmp(image->name, "/memfd:", strlen("/memfd:"));
}

bool image_is_jitdump(const struct image *image)
{
	return image->kind == IMAGE_JITDUMP;
}

static bool add_symbol(struct image *image, uint64_t start, uint64_t size, const char *name)
{
	struct symbol_entry entry = {.start = start,
				     .end = start + MIN(size, UINT64_MAX - start),
				     .name = name,
				     .binding = STB_GLOBAL,
				     .needs_demangling = image_is_jitdump(image)};
	return symbol_table_add(&image->symbols, entry);
}

static void load_map(struct image *image, const char *path)
{
	struct line_reader reader;

	line_reader_open(&reader, path);
	for (char *line; (line = line_reader_next(&reader));) {
		uint64_t start, size;
		if (!line_take_hex(&line, &start) || !line_take_hex(&line, &size))
			line_reader_reject(&reader, "START SIZE NAME, with the numbers in hex");
		else if (!add_symbol(image, start, size, line))
			break;
	}
	image_note_flaw(image, line_reader_close(&reader));
}

void jit_image_load_symbols(struct image *image)
{
	if (image_is_jitdump(image)) {
		vector_for_each(function, &image->jitdump->functions)
			if (function->name &&
			    !add_symbol(image, function->offset, function->size, function->name))
				return;
		return;
	}
	if (image->state == IMAGE_UNSOUGHT)
		locate_bytes(image);
	vector_for_each(attempt, &image->attempts)
		if (attempt->outcome == IMAGE_FOUND && strstr(image->name, "/perf-"))
			load_map(image, attempt->path);
}
