#include "input/raw/placed_code.h"

#include <ctype.h>
#include <errno.h>
#include <gelf.h>
#include <inttypes.h>

#include "base/line_reader.h"
#include "input/opening.h"

/* An ELF file that was linked for the addresses at which it ran. */

/* The error for an image that cannot be placed as the user has asked. */
static struct hwt_error *placed_code_refuse(const char *spec, const char *cause)
{
	return error_reword(error_new(HWT_ERROR_USAGE, "--image %s: %s", spec, cause), "%s: %s",
			    spec, cause);
}

/* NULL if the bytes are not ELF. */
static Elf *open_elf(struct bytes contents)
{
	if (contents.size < SELFMAG || memcmp(contents.data, ELFMAG, SELFMAG) != 0)
		return NULL;
	elf_version(EV_CURRENT);
	return elf_memory((char *)contents.data, contents.size);
}

static struct hwt_error *place_segments(struct recording *recording, struct placed_code file,
					Elf *elf)
{
	const char *path = file.path;
	struct bytes contents = file.bytes;
	size_t before = recording->placed_code.count;
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X) || !segment.p_filesz)
			continue;
		if (segment.p_offset > contents.size ||
		    segment.p_filesz > contents.size - segment.p_offset)
			return error_new(HWT_ERROR_FORMAT,
					 "%s: is cut short: segment %d runs past its end", path, i);

		struct placed_code code = {
			.path = path,
			.stored_at = file.stored_at,
			.address = segment.p_vaddr,
			.offset = segment.p_offset,
			.bytes = {contents.data + segment.p_offset, segment.p_filesz},
		};
		struct hwt_error *error = placed_code_add(recording, code);
		if (error)
			return error;
	}
	if (recording->placed_code.count == before)
		return error_new(HWT_ERROR_FORMAT,
				 "%s: has no executable segment; give the linked program", path);
	return NULL;
}

/* Adds each executable segment of a whole file to the recording's code. */
static struct hwt_error *firmware_place(struct recording *recording, struct placed_code file)
{
	Elf *elf = open_elf(file.bytes);
	if (!elf)
		return placed_code_refuse(
			file.path,
			"is not ELF, so it needs an address: FILE@ADDRESS[:OFFSET:SIZE]. "
			"Only Intel HEX and S-record files have their own");

	struct hwt_error *error = place_segments(recording, file, elf);
	elf_end(elf);
	return error;
}

/* Firmware as flash tools take it: Intel HEX and Motorola S-records, whose lines have addresses. */

/* With which DOS ends a text. */
#define CONTROL_Z "\x1a"

enum {
	/* Intel's: a count, an address, a type, the data and a checksum. */
	MAX_RECORD_SIZE = 1 + 2 + 1 + UINT8_MAX + 1,
	SEGMENT_SIZE = 1 << 16,
	SNIFFED_SIZE = 4096,
};

enum intel_type {
	INTEL_DATA,
	INTEL_END,
	INTEL_SEGMENT,
	INTEL_SEGMENT_START,
	INTEL_LINEAR,
	INTEL_LINEAR_START,
};

/* The data of one record. */
struct piece {
	uint64_t address;
	size_t offset, size, line;
};

struct parser {
	struct line_reader reader;
	const char *name;
	VECTOR(uint8_t) data;
	VECTOR(struct piece) pieces;
	/* Intel HEX: what is added to addresses, and whether they wrap within 64 KiB of it. */
	uint64_t base;
	bool is_segmented, lacks_end;
	/* S-records: those with data, since the last header, count or end. */
	uint64_t records;
};

/* UTF-16 passes too, so that it is refused as such and not taken for machine code. */
/* "Intel HEX" or "S-record" if the file begins as such text. Else NULL. */
static const char *hex_image_format(struct bytes contents)
{
	const size_t shortest = strlen("9030000FC");
	size_t column = 0, digits = 0;
	int mark = 0;

	for (size_t i = 0; i < MIN(contents.size, SNIFFED_SIZE); i++) {
		uint8_t letter = contents.data[i];
		if (!letter || letter > 0x7f || is_blank((char)letter))
			continue;
		if (letter == '\r' || letter == '\n')
			column = digits = 0;
		else if (letter < ' ')
			return NULL;
		else if (!column++)
			mark = toupper(letter);
		else if (isxdigit(letter) && ++digits == column - 1 && digits == shortest &&
			 (mark == ':' || mark == 'S'))
			return mark == ':' ? "Intel HEX" : "S-record";
	}
	return NULL;
}

static struct hwt_error *refuse(const struct parser *parser, const char *cause)
{
	return error_new(HWT_ERROR_FORMAT, "%s:%zu: %s", parser->name, parser->reader.number,
			 cause);
}

static unsigned value_of(char digit)
{
	return isdigit((unsigned char)digit) ? digit - '0' : toupper(digit) - 'A' + 10;
}

/* A record begins with the count of its bytes, less `uncounted`, and they add up to `sum`. */
static struct hwt_error *decode(const struct parser *parser, const char *text, size_t uncounted,
				uint8_t sum, uint8_t bytes[MAX_RECORD_SIZE])
{
	size_t size = 0;

	for (; size < MAX_RECORD_SIZE && isxdigit((unsigned char)text[0]) &&
	       isxdigit((unsigned char)text[1]);
	     text += 2) {
		bytes[size] = value_of(text[0]) << 4 | value_of(text[1]);
		sum -= bytes[size++];
	}
	if (!size || size != bytes[0] + uncounted ||
	    (*text && !is_blank(*text) && !strchr(";#" CONTROL_Z, *text)))
		return refuse(parser, "the record is cut short, or is not as long as it says");
	return sum ? refuse(parser, "the record's checksum is wrong") : NULL;
}

static uint64_t load_be(const uint8_t *bytes, size_t size)
{
	uint64_t value = 0;
	while (size--)
		value = value << 8 | *bytes++;
	return value;
}

static struct hwt_error *add_piece(struct parser *parser, uint64_t address, const uint8_t *data,
				   size_t size)
{
	struct piece piece = {address, parser->data.count, size, parser->reader.number};

	if (!size)
		return NULL;
	if (!vector_reserve(&parser->data, size) || !vector_push(&parser->pieces, piece))
		return error_no_memory();
	memcpy(parser->data.items + piece.offset, data, size);
	parser->data.count += size;
	return NULL;
}

static struct hwt_error *read_intel(struct parser *parser, const char *text)
{
	uint8_t bytes[MAX_RECORD_SIZE] = {0};
	struct hwt_error *error = decode(parser, text, 5, 0, bytes);
	if (error)
		return error;

	size_t size = bytes[0], offset = load_be(bytes + 1, 2);
	size_t unwrapped = parser->is_segmented ? MIN(size, SEGMENT_SIZE - offset) : size;
	const uint8_t type = bytes[3], *data = bytes + 4;

	parser->lacks_end = type != INTEL_END;
	switch (type) {
	case INTEL_DATA:
		error = add_piece(parser, parser->base + offset, data, unwrapped);
		return error ? error
			     : add_piece(parser, parser->base, data + unwrapped, size - unwrapped);
	case INTEL_END:
		/* Another file can follow, as when a boot loader and a program are joined. */
		parser->base = 0;
		parser->is_segmented = false;
		return NULL;
	case INTEL_SEGMENT:
	case INTEL_LINEAR:
		parser->is_segmented = type == INTEL_SEGMENT;
		parser->base = load_be(data, 2) << (parser->is_segmented ? 4 : 16);
		return size == 2 ? NULL : refuse(parser, "an extended address must have two bytes");
	case INTEL_SEGMENT_START:
	case INTEL_LINEAR_START:
		return NULL;
	default:
		return refuse(parser, "Intel HEX has no record of this type");
	}
}

/* S0 is a header, S1 to S3 hold data, S5 and S6 count those, and S7 to S9 end the file. */
static struct hwt_error *read_motorola(struct parser *parser, unsigned type, const char *text)
{
	static const uint8_t address_sizes[] = {2, 2, 3, 4, 0, 2, 3, 4, 3, 2};
	uint8_t bytes[MAX_RECORD_SIZE] = {0};
	struct hwt_error *error = decode(parser, text, 1, UINT8_MAX, bytes);
	if (error)
		return error;

	size_t width = address_sizes[type];
	if (!width || bytes[0] <= width)
		return refuse(parser, "there is no S-record of this type and length");

	uint64_t address = load_be(bytes + 1, width);
	if (type >= 1 && type <= 3) {
		parser->records++;
		return add_piece(parser, address, bytes + 1 + width, bytes[0] - width - 1);
	}
	/* Some tools write a wider count, and others let a narrow one wrap. */
	width = MIN(bytes[0] - 1, 4);
	if ((type == 5 || type == 6) &&
	    load_be(bytes + 1, width) != parser->records % (UINT64_C(1) << 8 * width))
		return refuse(parser, "the count is not that of the S-records before it");
	parser->records = 0;
	return NULL;
}

static struct hwt_error *read_line(struct parser *parser, const char *line)
{
	if (*line == ':')
		return read_intel(parser, line + 1);
	if (toupper((unsigned char)*line) == 'S' && isdigit((unsigned char)line[1]))
		return read_motorola(parser, line[1] - '0', line + 2);

	/* Any other line could be a record that has lost its start, unless it is a title. */
	bool is_title = !parser->pieces.count && line[strspn(line, "0123456789abcdefABCDEF")];
	return is_title || strchr(";#/" CONTROL_Z, *line)
		       ? NULL
		       : refuse(parser, "expected an Intel HEX record, an S-record or a comment");
}

static int compare_pieces(const void *left, const void *right)
{
	const struct piece *a = left, *b = right;
	return a->address != b->address ? COMPARE(a->address, b->address)
					: COMPARE(a->line, b->line);
}

/* Joins the pieces from `*next` on that touch, in `memory`, and moves past them. */
static struct hwt_error *join(const struct parser *parser, size_t *next, uint8_t *memory,
			      size_t *size)
{
	uint64_t start = parser->pieces.items[*next].address;

	for (*size = 0; *next < parser->pieces.count; ++*next) {
		const struct piece *piece = &parser->pieces.items[*next];
		const uint8_t *data = parser->data.items + piece->offset;
		uint64_t at = piece->address - start;

		if (at > *size)
			break;
		if (memcmp(memory + at, data, MIN(*size - at, piece->size)) != 0)
			return error_new(HWT_ERROR_FORMAT,
					 "%s:%zu: another record has other bytes for %#" PRIx64,
					 parser->name, piece->line, piece->address);
		memcpy(memory + at, data, piece->size);
		*size = MAX(*size, at + piece->size);
	}
	return NULL;
}

static struct hwt_error *place_pieces(struct recording *recording, struct parser *parser,
				      struct placed_code code, const uint64_t *moved_to)
{
	if (!parser->pieces.count)
		return error_new(HWT_ERROR_FORMAT, "%s: has no record with data", parser->name);
	uint8_t *memory = arena_alloc(&recording->arena, parser->data.count);
	if (!memory)
		return error_no_memory();

	vector_sort(&parser->pieces, compare_pieces);
	uint64_t shift = moved_to ? *moved_to - parser->pieces.items[0].address : 0;
	struct hwt_error *error = NULL;
	for (size_t next = 0; !error && next < parser->pieces.count; memory += code.bytes.size) {
		/* The file's own addresses serve as its offsets. */
		code.offset = parser->pieces.items[next].address;
		code.address = code.offset + shift;
		code.bytes.data = memory;
		error = join(parser, &next, memory, &code.bytes.size);
		if (!error)
			error = placed_code_add(recording, code);
	}
	return error;
}

/*
 * Adds each stretch of the file to the recording's code, under the names in `file`. Unless
 * `moved_to` is NULL, the whole image is moved so that it begins there.
 */
static struct hwt_error *hex_image_place(struct recording *recording, struct placed_code file,
					 const uint64_t *moved_to)
{
	struct parser parser = {.name = file.path};
	struct hwt_error *error = NULL;

	line_reader_open(&parser.reader, file.stored_at ? file.stored_at : file.path);
	for (const char *line; !error && (line = line_reader_next(&parser.reader));)
		error = read_line(&parser, line);
	error = line_reader_finish(&parser.reader, error);
	if (!error && parser.lacks_end)
		error = opening_warn(recording, "%s has no end record, so it may be cut short",
				     file.path);
	if (!error)
		error = place_pieces(recording, &parser, file, moved_to);
	vector_free(&parser.data);
	vector_free(&parser.pieces);
	return error;
}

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
