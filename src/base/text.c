#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/vector.h"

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
