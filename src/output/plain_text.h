/* Names come from the traced program, and can hold anything. These keep them harmless. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/text.h"

/* What is not printable, as base/text.h has it, becomes '?'. So does a newline or a tab. */
void plain_text_print(const char *name, FILE *out);

/* If the name is not UTF-8, its bytes beyond ASCII become '?'. NULL when memory runs out. */
json_t *plain_text_json(const char *name);

/* As plain_text_print(), so it always adds UTF-8. */
void plain_text_append(struct text *text, const char *name);
