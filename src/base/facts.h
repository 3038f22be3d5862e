/*
 * Prints the lines of `hwtrace info`. Each is a label of a fixed width and then a value, and takes
 * one call of fact_print().
 */
#pragma once

#include <stdio.h>

#include "base/compiler.h"

/* The caller prints the rest of the line. */
void fact_label(FILE *out, const char *label);

PRINTF_LIKE(3) void fact_print(FILE *out, const char *label, const char *format, ...);

/* Prints nothing if the text is NULL or empty. */
void fact_print_if_known(FILE *out, const char *label, const char *text);
