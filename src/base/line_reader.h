/*
 * Reads a text file line by line, however an editor has saved it: with or without a byte order
 * mark, with any line ends, and with stray blanks. Open it, call line_reader_next() until that
 * gives NULL, and close it. Errors are held back until the close.
 */
#pragma once

#include "base/error.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct line_reader {
	const char *path;
	int fd;
	/* What is not yet given out lies from `next` to `end`, where there is a NUL. */
	char *buffer, *next, *end;
	bool is_drained;
	/* Of the line that was given last. */
	size_t number;
	/* The first thing that was wrong with the file, or NULL. */
	struct hwt_error *flaw;
};

/* Only a regular file, though it can be one of /proc. One that cannot be read has no lines. */
void line_reader_open(struct line_reader *reader, const char *path);

/* For a list that the user names, which can also be a pipe or "-". */
void line_reader_open_any(struct line_reader *reader, const char *path);

/* The next line that is not blank, trimmed, or NULL. It is the caller's until the next call. */
char *line_reader_next(struct line_reader *reader);

/* Notes that the last line is passed over, as it does not have this form. */
void line_reader_reject(struct line_reader *reader, const char *form);

/* Returns the first thing that was wrong with the file, or NULL. */
MUST_CHECK struct hwt_error *line_reader_close(struct line_reader *reader);

/* The same, unless the reader's user has an error of its own, which is passed on. */
MUST_CHECK struct hwt_error *line_reader_finish(struct line_reader *reader,
						struct hwt_error *error);

/* Takes a hexadecimal number, with or without 0x, and the blanks that must follow it. */
bool line_take_hex(char **line, uint64_t *number);

static inline bool is_blank(char letter)
{
	return letter == ' ' || letter == '\t';
}

static inline char *skip_blanks(char *text)
{
	while (is_blank(*text))
		text++;
	return text;
}

/* Ends the text at `end`, or before the blanks that lead up to it. */
static inline void cut_at_blanks(const char *text, char *end)
{
	while (end > text && is_blank(end[-1]))
		end--;
	*end = 0;
}
