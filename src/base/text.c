#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/vector.h"

static bool is_continuation(char byte)
{
	return (byte & 0xc0) == 0x80;
}

static size_t size_by_first_byte(uint8_t byte)
{
	return byte < 0xc0 || byte > 0xf4 ? 1 : 2 + (byte >= 0xe0) + (byte >= 0xf0);
}

/* Unicode's Bidi_Control, and its separators of lines and paragraphs. */
static bool changes_layout(uint32_t code)
{
	return code == 0x61c || code == 0x200e || code == 0x200f ||
	       (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

size_t printable_size(const char *text, size_t size)
{
	static const uint32_t least[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
	uint8_t first = *text;
	size_t length = size_by_first_byte(first);

	if (length == 1)
		return first >= ' ' && first < 0x7f;

	uint32_t code = first & (0x7f >> length);
	for (size_t i = 1; i < length; i++) {
		if (i == size || !is_continuation(text[i]))
			return 0;
		code = code << 6 | (text[i] & 0x3f);
	}
	bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
	bool is_valid = code >= least[length] && code <= 0x10ffff && !is_surrogate;
	return is_valid && !changes_layout(code) ? length : 0;
}

void make_printable(char *text, size_t size)
{
	for (size_t at = 0; at < size;) {
		size_t length = printable_size(text + at, size - at);
		if (!length && text[at] != '\n' && text[at] != '\t')
			text[at] = '?';
		at += MAX(length, 1);
	}
}

size_t unfinished_size(const char *text, size_t size)
{
	for (size_t held = 1; held <= MIN(size, 3); held++)
		if (!is_continuation(text[size - held]))
			return size_by_first_byte(text[size - held]) > held ? held : 0;
	return 0;
}

bool text_grow(struct text *text, size_t more)
{
	text->data = vector_grow(text->data, &text->capacity, text->size, more + 1, 1);
	text->failed |= text->capacity - text->size <= more;
	return text->capacity - text->size > more;
}

void text_printf(struct text *text, const char *format, ...)
{
	for (size_t needed = 0; text_reserve(text, needed);) {
		size_t room = text->capacity - text->size;
		va_list arguments;
		va_start(arguments, format);
		int length = vsnprintf(text->data + text->size, room, format, arguments);
		va_end(arguments);

		if (length < 0) {
			text->failed = true;
			return;
		}
		if ((size_t)length < room) {
			text->size += length;
			return;
		}
		needed = length;
	}
}

static ALWAYS_INLINE void put_number(struct text *text, uint64_t value, unsigned base, size_t width,
				     char fill)
{
	size_t digits = 1;
	for (uint64_t rest = value / base; rest; rest /= base)
		digits++;
	width = MAX(width, digits);
	if (!text_reserve(text, width))
		return;

	char *start = text->data + text->size, *end = start + width;
	text->size += width;
	while (digits--) {
		*--end = "0123456789abcdef"[value % base];
		value /= base;
	}
	while (end > start)
		*--end = fill;
}

void text_decimal(struct text *text, uint64_t value, size_t width, char fill)
{
	put_number(text, value, 10, width, fill);
}

void text_hex(struct text *text, uint64_t value, size_t width)
{
	put_number(text, value, 16, width, ' ');
}

void text_pad(struct text *text, size_t start, size_t width)
{
	if (text->size < start + width && text_reserve(text, width)) {
		memset(text->data + text->size, ' ', start + width - text->size);
		text->size = start + width;
	}
}

void text_free(struct text *text)
{
	free(text->data);
	*text = (struct text){0};
}
