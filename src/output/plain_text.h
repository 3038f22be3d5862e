/*
 * Names come from the traced program, and can hold any bytes. Outputs pass each name through one of
 * these functions, so that it can neither steer a terminal nor spoil the format around it.
 */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/text.h"

/* What printable_size() refuses becomes '?'. That includes a newline and a tab. */
void plain_text_print(const char *name, FILE *out);

/* If the name is not UTF-8, its bytes beyond ASCII become '?'. NULL when memory runs out. */
json_t *plain_text_json(const char *name);

/* As plain_text_print(), so it always adds UTF-8. */
void plain_text_append(struct text *text, const char *name);
