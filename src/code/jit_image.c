#include "code/jit_image.h"

#include <ctype.h>

#include "base/file.h"
#include "code/locate.h"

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

/* Takes a hexadecimal number and the blanks after it. */
static bool take_number(char **text, uint64_t *number)
{
	char *start = *text + strspn(*text, " \t");
	*number = strtoull(start, text, 16);
	size_t blanks = strspn(*text, " \t");
	*text += blanks;
	return isxdigit((unsigned char)*start) && blanks;
}

/* A line is "START SIZE NAME", and any other is passed over. */
static bool add_map_line(struct image *image, char *line)
{
	uint64_t start, size;
	return !take_number(&line, &start) || !take_number(&line, &size) || !*line ||
	       add_symbol(image, start, size, line);
}

static void load_map(struct image *image, const char *path)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf";
	struct bytes contents = {0};

	error_free(file_map(path, &contents));
	char *text = contents.size ? strndup((const char *)contents.data, contents.size) : NULL;
	char *rest = text;
	if (text && !strncmp(text, byte_order_mark, strlen(byte_order_mark)))
		rest += strlen(byte_order_mark);
	while (rest && add_map_line(image, strsep(&rest, "\r\n")))
		continue;
	free(text);
	file_unmap(&contents);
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
