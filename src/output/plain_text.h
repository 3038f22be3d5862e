/* Names come from the traced program, and can hold anything. These keep them harmless. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/text.h"

/* Control characters become '?', so that no escape sequence reaches a terminal. */
void plain_text_print(const char *name, FILE *out);

/* If the name is not UTF-8, its bytes beyond ASCII become '?'. NULL when memory runs out. */
json_t *plain_text_json(const char *name);

/* Always adds UTF-8. Control characters, and bytes that are not UTF-8, become '?'. */
void plain_text_append(struct text *text, const char *name);
