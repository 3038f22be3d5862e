#include "input/snapshot/memory.h"

#include <inttypes.h>
#include <strings.h>

#include "base/limits.h"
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

static uint64_t last_address(const struct placed_code *code)
{
	return code->address + (code->bytes.size - 1);
}

static bool overlap(const struct placed_code *a, const struct placed_code *b)
{
	return a->address <= last_address(b) && b->address <= last_address(a);
}

static bool agree_where_they_overlap(const struct placed_code *a, const struct placed_code *b)
{
	uint64_t first = MAX(a->address, b->address), last = MIN(last_address(a), last_address(b));

	return !memcmp(a->bytes.data + (first - a->address), b->bytes.data + (first - b->address),
		       last - first + 1);
}

/* In `placed_code` the later entry wins, so one that must lose goes to the front. */
static struct hwt_error *place_beneath(struct recording *recording, struct placed_code code)
{
	const char *rival = NULL;

	vector_for_each(earlier, &recording->placed_code) {
		if (overlap(earlier, &code) && !agree_where_they_overlap(earlier, &code))
			rival = earlier->path;
	}
	if (!vector_push(&recording->placed_code, code))
		return error_no_memory();
	if (!rival)
		return NULL;

	struct placed_code *all = recording->placed_code.items;
	memmove(all + 1, all, (recording->placed_code.count - 1) * sizeof(*all));
	all[0] = code;
	return opening_warn(recording,
			    "%s at %#" PRIx64 " overlaps other code in %s, which is used there",
			    code.path, code.address, rival);
}

/* The cores of a cluster all name the same dumps. */
static bool is_placed(const struct recording *recording, const struct placed_code *code,
		      uint64_t length)
{
	vector_for_each(earlier, &recording->placed_code) {
		if (earlier->address == code->address && earlier->offset == code->offset &&
		    earlier->bytes.size == length && !strcmp(earlier->path, code->path))
			return true;
	}
	return false;
}

static struct hwt_error *warn_once(struct recording *recording, const char *path, const char *cause)
{
	struct hwt_error *error = opening_warn(recording, "the memory dump %s %s", path, cause);

	for (size_t i = 0; !error && i + 1 < recording->warnings.count; i++) {
		if (!strcmp(recording->warnings.items[i], *vector_last(&recording->warnings))) {
			recording->warnings.count--;
			break;
		}
	}
	return error;
}

static const struct dump_file *find_file(const struct snapshot_dumps *dumps, const char *path)
{
	vector_for_each(file, &dumps->files) {
		if (!strcmp(file->path, path))
			return file;
	}
	return NULL;
}

/* A length of 0 stands for the rest of the file. */
static struct hwt_error *place_part(struct recording *recording, struct placed_code code,
				    uint64_t length, const struct dump_file *file)
{
	struct bytes contents = file->contents;
	struct hwt_error *error = NULL;
	uint64_t rest = contents.size - MIN(code.offset, contents.size);
	if (length > rest || !rest)
		error = warn_once(recording, code.path, "ends before the code that it should hold");
	length = length ? MIN(length, rest) : rest;
	if (error || !length || is_placed(recording, &code, length))
		return error;
	if (length - 1 > UINT64_MAX - code.address)
		return error_new(HWT_ERROR_FORMAT,
				 "the dump runs past the end of the address space");
	code.stored_at = file->stored_at;
	code.bytes = (struct bytes){contents.data + code.offset, length};
	return place_beneath(recording, code);
}

static struct hwt_error *place_file(struct recording *recording, struct snapshot_dumps *dumps,
				    struct placed_code code, uint64_t length)
{
	const struct dump_file *known = find_file(dumps, code.path);
	if (known)
		return place_part(recording, code, length, known);
	if (!named_file_exists(recording, code.path))
		return warn_once(recording, code.path, "is missing");

	struct dump_file file = {.path = code.path};
	struct hwt_error *error =
		named_file_map(recording, file.path, &file.stored_at, &file.contents);
	if (error)
		return error;
	if (!vector_push(&dumps->files, file))
		return error_no_memory();
	return place_part(recording, code, length, &file);
}

static struct hwt_error *place_dump(struct recording *recording, struct snapshot_dumps *dumps,
				    const struct ini_section *section)
{
	const struct ini_entry *file, *address;
	struct placed_code code = {0};
	uint64_t length = 0;

	struct hwt_error *error = ini_require(section, "file", &file);
	if (!error)
		error = ini_require(section, "address", &address);
	if (!error)
		error = ini_number(section, address, UINT64_MAX, &code.address);
	if (!error)
		error = ini_number(section, ini_find(section, "offset"), UINT64_MAX, &code.offset);
	if (!error)
		error = ini_number(section, ini_find(section, "length"), UINT64_MAX, &length);
	if (error)
		return error;

	code.path = ini_path(recording, section, ini_text(file->value));
	return code.path
		       ? ini_locate(place_file(recording, dumps, code, length), section, file->line)
		       : error_no_memory();
}

struct hwt_error *snapshot_device_place_dumps(struct recording *recording,
					      const struct ini_file *device,
					      struct snapshot_dumps *dumps)
{
	ini_for_each(section, device->sections) {
		if (strncasecmp(section->name, "dump", strlen("dump")) != 0)
			continue;
		if (++dumps->count > LIMIT_SNAPSHOT_DUMPS)
			return ini_error(section, section->line,
					 "more than the limit of %d memory dumps",
					 LIMIT_SNAPSHOT_DUMPS);
		struct hwt_error *error = place_dump(recording, dumps, section);
		if (error)
			return error;
	}
	return NULL;
}
