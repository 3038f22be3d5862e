#include "output/human_text.h"

#include <inttypes.h>
#include <stdio.h>

#include "image/symbols/function_name.h"
#include "output/plain_text.h"

void print_line(struct text *line)
{
	while (line->size && line->data[line->size - 1] == ' ')
		line->size--;
	text_puts(line, "\n");
	if (!line->failed)
		fwrite(line->data, 1, line->size, stdout);
	line->size = 0;
}

/* Each unit is a thousand of the one before. */
static struct short_text format_scaled(uint64_t value, const char *const *units, size_t unit_count)
{
	struct short_text result;
	double scaled = (double)value;
	size_t unit = 0;

	for (; scaled >= 999.5 && unit + 1 < unit_count; unit++)
		scaled /= 1000;
	snprintf(result.text, sizeof(result.text), "%.*f%s",
		 unit ? (scaled < 99.95) + (scaled < 9.995) : 0, scaled, units[unit]);
	return result;
}

struct short_text format_time(uint64_t ns)
{
	static const char *const units[] = {"ns", "us", "ms", "s"};
	return format_scaled(ns, units, ARRAY_SIZE(units));
}

struct short_text format_count(uint64_t count)
{
	static const char *const units[] = {"", "k", "M", "G", "T"};
	return format_scaled(count, units, ARRAY_SIZE(units));
}

struct short_text format_window(struct window window)
{
	const uint64_t second = 1000000000;
	struct short_text result;

	snprintf(result.text, sizeof(result.text),
		 "%" PRIu64 ".%09" PRIu64 ",%" PRIu64 ".%09" PRIu64, window.first / second,
		 window.first % second, window.last / second, window.last % second);
	return result;
}

const char *short_file_name(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash && slash[1] ? slash + 1 : path;
}

static bool begins_character(char byte)
{
	return (byte & 0xc0) != 0x80;
}

size_t text_width(const struct text *text)
{
	size_t width = 0;

	for (size_t i = 0; i < text->size; i++)
		width += begins_character(text->data[i]);
	return width;
}

size_t text_offset_of_character(const struct text *text, size_t index)
{
	size_t offset = 0;

	while (offset < text->size && (!begins_character(text->data[offset]) || index--))
		offset++;
	return offset;
}

static void set_plain(struct text *plain, const char *name, enum name_detail detail)
{
	struct text raw = {0};

	function_name_abridge(&raw, name, detail);
	text_append(&raw, "", 1);
	plain->size = 0;
	plain->failed |= raw.failed;
	plain_text_append(plain, raw.failed ? "" : raw.data);
	text_free(&raw);
}

void put_function_name(struct text *line, const char *name, size_t width)
{
	struct text plain = {0};
	enum name_detail detail = NAME_IN_FULL;

	width = MIN(width, LONGEST_SHOWN_NAME);
	do
		set_plain(&plain, name, detail);
	while (text_width(&plain) > width && detail++ < NAME_WITHOUT_PARAMETERS);

	size_t full = text_width(&plain);
	if (full > width && width) {
		/* The end says more than the scopes in front do. */
		size_t front = (width - 1) / 3;
		size_t back = text_offset_of_character(&plain, full - (width - 1 - front));
		text_append(line, plain.data, text_offset_of_character(&plain, front));
		text_puts(line, NAME_ELLIPSIS);
		text_append(line, plain.data + back, plain.size - back);
	} else if (full && width) {
		text_append(line, plain.data, plain.size);
	}
	line->failed |= plain.failed;
	text_free(&plain);
}
