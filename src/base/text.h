/*
 * A buffer of text that grows. Start with a zeroed one and append to it. When memory runs out it
 * stops growing and sets `failed`, so that a writer can check once at the end. The last few
 * functions tell the characters that a terminal shows from those that it obeys.
 */
#pragma once

#include <string.h>

#include "base/compiler.h"

struct text {
	char *data;
	size_t size, capacity;
	bool failed;
};

bool text_grow(struct text *text, size_t more);

/* Makes room for `more` bytes after the end. */
static inline bool text_reserve(struct text *text, size_t more)
{
	return likely(text->capacity - text->size > more) || text_grow(text, more);
}

static inline void text_append(struct text *text, const char *data, size_t size)
{
	if (text_reserve(text, size)) {
		memcpy(text->data + text->size, data, size);
		text->size += size;
	}
}

static inline void text_puts(struct text *text, const char *string)
{
	text_append(text, string, strlen(string));
}

PRINTF_LIKE(2) void text_printf(struct text *text, const char *format, ...);

/* Faster than printf. They fill up to `width` on the left. */
void text_decimal(struct text *text, uint64_t value, size_t width, char fill);
void text_hex(struct text *text, uint64_t value, size_t width);

/* Adds spaces until the text from `start` on is `width` long. */
void text_pad(struct text *text, size_t start, size_t width);

void text_free(struct text *text);

/*
 * The size of the UTF-8 character that `text` begins with. 0 if it is none, or a control character,
 * or one that changes the direction of the text around it.
 */
size_t printable_size(const char *text, size_t size);

/* Puts '?' for each byte that is neither part of such a character, a newline nor a tab. */
void make_printable(char *text, size_t size);

/* How many bytes at the end begin a character whose rest is still to come. */
size_t unfinished_size(const char *text, size_t size);
