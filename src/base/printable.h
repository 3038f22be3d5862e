/* Tells the characters that a terminal shows from those that it obeys. */
#pragma once

#include <stddef.h>

/*
 * The size of the UTF-8 character that `text` begins with. 0 if it is none, or a control character,
 * or one that changes the direction of the text around it.
 */
size_t printable_size(const char *text, size_t size);

/* Puts '?' for each byte that is neither part of such a character, a newline nor a tab. */
void make_printable(char *text, size_t size);

/* How many bytes at the end begin a character whose rest is still to come. */
size_t unfinished_size(const char *text, size_t size);
