/* Prints facts for a person to read, one a line, each after a label of a fixed width. */
#pragma once

#include <stdio.h>

#include "base/compiler.h"

/* The caller prints the rest of the line. */
void fact_label(FILE *out, const char *label);

PRINTF_LIKE(3) void fact_print(FILE *out, const char *label, const char *format, ...);

/* Prints nothing if the text is NULL or empty. */
void fact_print_if_known(FILE *out, const char *label, const char *text);
