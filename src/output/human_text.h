/* Numbers, names and lines as the tables for people show them. */
#pragma once

#include "base/text.h"
#include "decode/selection.h"

struct short_text {
	char text[48];
};

/* To three digits, as "12.3us". */
struct short_text format_time(uint64_t ns);

/* The same, as "12.3M". */
struct short_text format_count(uint64_t count);

/* As --time takes it. */
struct short_text format_window(struct window window);

/* What follows the last slash, or the whole path if nothing does. */
const char *short_file_name(const char *path);

enum {
	/* A longer name is shortened even where there is room for it. */
	LONGEST_SHOWN_NAME = 60
};

/* Adds a function's name as plain text, shortened in the middle to at most `width` characters. */
void put_function_name(struct text *line, const char *name, size_t width);

/* In characters. */
size_t text_width(const struct text *text);

/* In bytes. */
size_t text_offset_of_character(const struct text *text, size_t index);

/* Prints and empties the line, without any spaces at its end. */
void print_line(struct text *line);
