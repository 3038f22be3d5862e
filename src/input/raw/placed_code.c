#include "input/raw/placed_code.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

#include "input/named_files.h"
#include "input/opening.h"
#include "input/raw/firmware.h"
#include "input/raw/hex_image.h"

enum {
	DUMP_PAGE_SIZE = 4096
};

struct page {
	uint64_t address;
	const uint8_t *bytes;
};

struct hwt_error *placed_code_add(struct recording *recording, struct placed_code code)
{
	if (code.bytes.size - 1 > UINT64_MAX - code.address)
		return error_new(HWT_ERROR_USAGE,
				 "%s: at %#" PRIx64 " it runs past the end of the address space",
				 code.path, code.address);
	return vector_push(&recording->placed_code, code) ? NULL : error_no_memory();
}

struct hwt_error *placed_code_refuse(const char *spec, const char *cause)
{
	return error_reword(error_new(HWT_ERROR_USAGE, "--image %s: %s", spec, cause), "%s: %s",
			    spec, cause);
}

/* Consumes `separator` and a number: decimal, or hexadecimal after 0x. */
static bool parse_field(const char **text, char separator, uint64_t *value)
{
	const char *start = *text + 1;
	if (**text != separator || !isdigit((unsigned char)*start))
		return false;

	bool hexadecimal = start[0] == '0' && (start[1] == 'x' || start[1] == 'X');
	char *end;
	errno = 0;
	*value = strtoull(start, &end, hexadecimal ? 16 : 10);
	*text = end;
	return !errno;
}

static bool parse_placement(const char *text, struct placed_code *code, uint64_t *size)
{
	if (!parse_field(&text, '@', &code->address))
		return false;
	if (*text && !(parse_field(&text, ':', &code->offset) && parse_field(&text, ':', size)))
		return false;
	return !*text && *size;
}

/* `code` comes with the whole file as its bytes. */
static struct hwt_error *place_bytes(struct recording *recording, struct placed_code code,
				     uint64_t size)
{
	if (code.offset >= code.bytes.size)
		return error_new(HWT_ERROR_FORMAT,
				 "%s: has no code at offset %#" PRIx64 ", as it is %zu bytes long",
				 code.path, code.offset, code.bytes.size);

	code.bytes = (struct bytes){code.bytes.data + code.offset,
				    MIN(size, code.bytes.size - code.offset)};
	return placed_code_add(recording, code);
}

struct hwt_error *placed_code_add_image(struct recording *recording, const char *spec)
{
	const char *at = named_file_exists(recording, spec) ? NULL : strrchr(spec, '@');
	struct placed_code code = {0};
	uint64_t size = UINT64_MAX;
	if (at && (at == spec || !parse_placement(at, &code, &size)))
		return placed_code_refuse(spec,
					  "expected FILE@ADDRESS[:OFFSET:SIZE], with numbers in "
					  "decimal or after 0x, and a size above 0");

	code.path = arena_string(&recording->arena, spec, at ? (size_t)(at - spec) : strlen(spec));
	if (!code.path)
		return error_no_memory();
	struct hwt_error *error =
		named_file_map(recording, code.path, &code.stored_at, &code.bytes);
	if (error)
		return error;

	if (!at && !code.bytes.size)
		return error_new(HWT_ERROR_FORMAT, "%s: the file is empty", code.path);

	const char *format = hex_image_format(code.bytes);
	if (!format)
		return at ? place_bytes(recording, code, size) : firmware_place(recording, code);
	if (!at || !strchr(at, ':'))
		return hex_image_place(recording, code, at ? &code.address : NULL);

	const char *cause = opening_format(
		recording, "an %s file has its own addresses, and takes no offset or size", format);
	return cause ? placed_code_refuse(spec, cause) : error_no_memory();
}

static int compare_pages(const void *left, const void *right)
{
	const struct page *a = left, *b = right;
	return a->address != b->address ? COMPARE(a->address, b->address)
					: COMPARE(a->bytes, b->bytes);
}

/* Of two pages at one address the later stays. Returns how many are left. */
static size_t sort_pages(struct page *pages, size_t count)
{
	qsort(pages, count, sizeof(*pages), compare_pages);
	size_t kept = 0;
	for (size_t i = 0; i < count; i++) {
		if (i + 1 == count || pages[i + 1].address != pages[i].address)
			pages[kept++] = pages[i];
	}
	return kept;
}

/* The pages' bytes in one piece: in place if the dump has them so. NULL when memory runs out. */
static const uint8_t *join_pages(struct arena *arena, const struct page *pages, size_t count)
{
	size_t in_order = 1;
	while (in_order < count &&
	       pages[in_order].bytes - pages[in_order - 1].bytes == DUMP_PAGE_SIZE)
		in_order++;
	if (in_order == count)
		return pages->bytes;

	uint8_t *copy = arena_alloc(arena, count * DUMP_PAGE_SIZE);
	for (size_t i = 0; copy && i < count; i++)
		memcpy(copy + i * DUMP_PAGE_SIZE, pages[i].bytes, DUMP_PAGE_SIZE);
	return copy;
}

/* How many pages follow one another in memory, from the first. */
static size_t count_adjacent(const struct page *pages, size_t count)
{
	size_t run = 1;
	while (run < count && pages[run].address - pages[run - 1].address == DUMP_PAGE_SIZE)
		run++;
	return run;
}

static struct hwt_error *place_runs(struct recording *recording, const char *path,
				    struct bytes dump, const struct page *pages, size_t count)
{
	struct hwt_error *error = NULL;
	for (size_t first = 0, run; !error && first < count; first += run) {
		run = count_adjacent(pages + first, count - first);
		struct placed_code code = {
			.path = path,
			.address = pages[first].address,
			.offset = pages[first].bytes - dump.data,
			.bytes = {join_pages(&recording->arena, pages + first, run),
				  run * DUMP_PAGE_SIZE},
		};
		error = code.bytes.data ? placed_code_add(recording, code) : error_no_memory();
	}
	return error;
}

static struct hwt_error *place_pages(struct recording *recording, const char *path,
				     struct bytes addresses, struct bytes dump)
{
	size_t count = addresses.size / sizeof(uint64_t);
	if (!count || addresses.size % sizeof(uint64_t) || dump.size / DUMP_PAGE_SIZE < count)
		return error_new(
			HWT_ERROR_FORMAT,
			"%s: its %zu bytes do not match the %zu bytes of addresses beside it; "
			"each page takes %d and 8",
			path, dump.size, addresses.size, DUMP_PAGE_SIZE);

	struct page *pages = calloc(count, sizeof(*pages));
	if (!pages)
		return error_no_memory();
	struct reader reader = reader_of(addresses);
	for (size_t i = 0; i < count; i++)
		pages[i] = (struct page){read_u64(&reader), dump.data + i * DUMP_PAGE_SIZE};
	struct hwt_error *error =
		place_runs(recording, path, dump, pages, sort_pages(pages, count));
	free(pages);
	return error;
}

struct hwt_error *placed_code_add_pages(struct recording *recording, const char *prefix)
{
	const char *addresses_path = opening_format(recording, "%s.addr", prefix);
	const char *dump_path = opening_format(recording, "%s.dump", prefix);
	if (!addresses_path || !dump_path)
		return error_no_memory();

	struct bytes addresses, dump;
	struct hwt_error *error = opening_map(recording, addresses_path, &addresses);
	if (!error)
		error = opening_map(recording, dump_path, &dump);
	return error ? error : place_pages(recording, dump_path, addresses, dump);
}
