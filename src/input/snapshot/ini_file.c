#include "input/snapshot/ini_file.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <strings.h>

#include "base/file.h"
#include "base/limits.h"
#include "input/opening.h"

struct parser {
	struct arena *arena;
	const char *path;
	unsigned line;
	struct ini_section **next_section;
	/* NULL before the first section. */
	struct ini_entry **next_entry;
};

static struct bytes trimmed(const char *start, size_t size)
{
	while (size && isspace((unsigned char)start[size - 1]))
		size--;
	for (; size && isspace((unsigned char)*start); size--)
		start++;
	return (struct bytes){(const uint8_t *)start, size};
}

static char *trim(char *text)
{
	struct bytes kept = trimmed(text, strlen(text));

	text += kept.data - (const uint8_t *)text;
	text[kept.size] = 0;
	return text;
}

static char *unquote(char *text)
{
	size_t size = strlen(text);

	if (size < 2 || (*text != '"' && *text != '\'') ||
	    strchr(text + 1, *text) != text + size - 1)
		return text;
	text[size - 1] = 0;
	return text + 1;
}

static void cut_comment(char *line)
{
	for (char *at = line; *at; at++) {
		if (*at == ';' || (*at == '#' && (at == line || isspace((unsigned char)at[-1])))) {
			*at = 0;
			return;
		}
	}
}

static struct hwt_error *malformed(const struct parser *parser, const char *cause)
{
	return error_new(HWT_ERROR_FORMAT, "%s:%u: %s", parser->path, parser->line, cause);
}

static struct hwt_error *add_section(struct parser *parser, char *line)
{
	char *end = strchr(line, ']');
	if (!end)
		return malformed(parser, "the section's name has no closing ]");
	*end = 0;

	struct ini_section *section = arena_alloc(parser->arena, sizeof(*section));
	if (!section)
		return error_no_memory();
	*section = (struct ini_section){
		.path = parser->path, .name = trim(line + 1), .line = parser->line};
	*parser->next_section = section;
	parser->next_section = &section->next;
	parser->next_entry = &section->entries;
	return NULL;
}

static struct hwt_error *add_entry(struct parser *parser, char *line)
{
	char *equals = strchr(line, '=');
	if (!equals || equals == line)
		return malformed(parser, "expected [SECTION] or KEY=VALUE");
	if (!parser->next_entry)
		return malformed(parser, "a key comes before the first [SECTION]");
	*equals = 0;

	struct ini_entry *entry = arena_alloc(parser->arena, sizeof(*entry));
	if (!entry)
		return error_no_memory();
	char *value = trim(equals + 1);
	for (size_t size = strlen(value); size && strchr(", \t", value[size - 1]);)
		value[--size] = 0;
	*entry = (struct ini_entry){
		.key = trim(line), .value = unquote(value), .line = parser->line};
	*parser->next_entry = entry;
	parser->next_entry = &entry->next;
	return NULL;
}

/* Ends the line with a NUL, and returns the start of the next. */
static char *split_line(char *line)
{
	char *end = line + strcspn(line, "\r\n");
	char *next = end + (*end != 0) + (end[0] == '\r' && end[1] == '\n');

	*end = 0;
	return next;
}

static struct hwt_error *parse(struct parser *parser, char *text)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf";
	struct hwt_error *error = NULL;

	if (!strncmp(text, byte_order_mark, strlen(byte_order_mark)))
		text += strlen(byte_order_mark);
	while (!error && *text) {
		char *line = text;

		text = split_line(line);
		parser->line++;
		cut_comment(line);
		line = trim(line);
		if (*line)
			error = *line == '[' ? add_section(parser, line) : add_entry(parser, line);
	}
	return error;
}

static struct hwt_error *check_text(const char *path, struct bytes contents)
{
	if (contents.size > LIMIT_INI_SIZE)
		return error_new(HWT_ERROR_UNSUPPORTED,
				 "%s: is larger than the limit of %d MiB for an INI file", path,
				 LIMIT_INI_SIZE >> 20);

	unsigned line = 1;
	for (size_t i = 0; i < contents.size; i++) {
		if (!contents.data[i])
			return error_new(
				HWT_ERROR_FORMAT,
				"%s:%u: is binary or UTF-16; an INI file is ASCII or UTF-8", path,
				line);
		line += contents.data[i] == '\n';
	}
	return NULL;
}

struct hwt_error *ini_read(struct recording *recording, const char *path, struct ini_file *file)
{
	*file = (struct ini_file){.path = path};
	struct bytes contents;
	const char *stored_at;
	struct hwt_error *error = named_file_find(recording, path, &stored_at);
	if (!error)
		error = file_map(stored_at ? stored_at : path, &contents);
	if (error || !contents.size)
		return error;

	error = check_text(path, contents);
	char *text =
		error ? NULL
		      : arena_string(&recording->arena, (const char *)contents.data, contents.size);
	file_unmap(&contents);
	if (error)
		return error;

	struct parser parser = {
		.arena = &recording->arena, .path = path, .next_section = &file->sections};
	return text ? parse(&parser, text) : error_no_memory();
}

const struct ini_section *ini_section(const struct ini_file *file, const char *name)
{
	ini_for_each(section, file->sections) {
		if (!strcasecmp(section->name, name))
			return section;
	}
	return NULL;
}

const struct ini_entry *ini_find(const struct ini_section *section, const char *key)
{
	const struct ini_entry *found = NULL;

	ini_for_each(entry, section ? section->entries : NULL) {
		if (*entry->value && ini_is(ini_bare_key(entry), key))
			found = entry;
	}
	return found;
}

struct hwt_error *ini_require_section(const struct ini_file *file, const char *name,
				      const struct ini_section **section)
{
	*section = ini_section(file, name);
	return *section ? NULL
			: error_new(HWT_ERROR_FORMAT, "%s: has no [%s] section", file->path, name);
}

struct hwt_error *ini_require(const struct ini_section *section, const char *key,
			      const struct ini_entry **entry)
{
	*entry = ini_find(section, key);
	return *entry ? NULL
		      : error_new(HWT_ERROR_FORMAT, "%s:%u: [%s] gives no %s", section->path,
				  section->line, section->name, key);
}

struct hwt_error *ini_number(const struct ini_section *section, const struct ini_entry *entry,
			     uint64_t most, uint64_t *value)
{
	if (!entry)
		return NULL;

	char *end;
	errno = 0;
	*value = strtoull(entry->value, &end, strncasecmp(entry->value, "0x", 2) ? 10 : 16);
	if (!isdigit((unsigned char)*entry->value) || *end)
		return ini_error(section, entry->line,
				 "%s is '%s', not a number in decimal or after 0x", entry->key,
				 entry->value);
	if (errno || *value > most)
		return ini_error(section, entry->line, "%s is %s, but can be at most %#" PRIx64,
				 entry->key, entry->value, most);
	return NULL;
}

bool ini_next_item(const char **list, struct bytes *item)
{
	*list += strspn(*list, ", \t");

	size_t size = strcspn(*list, ",");
	*item = trimmed(*list, size);
	*list += size;
	return size;
}

bool ini_is(struct bytes text, const char *name)
{
	return strlen(name) == text.size && !strncasecmp((const char *)text.data, name, text.size);
}

struct bytes ini_bare_key(const struct ini_entry *entry)
{
	return trimmed(entry->key, strcspn(entry->key, "("));
}

const char *ini_path(struct recording *recording, const struct ini_section *section,
		     struct bytes name)
{
	char *own = arena_string(&recording->arena, (const char *)name.data, name.size);
	if (!own)
		return NULL;
	/* Debuggers on Windows write their own separator. */
	for (char *at = own; (at = strchr(at, '\\'));)
		*at = '/';

	const char *slash = strrchr(section->path, '/');
	if (*own == '/' || !slash)
		return own;
	return opening_format(recording, "%.*s/%s", (int)(slash - section->path), section->path,
			      own);
}
