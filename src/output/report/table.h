/*
 * The report as text for people. report.c calls one of the first two functions once the rows are
 * built. The others are helpers that JSON, CSV and the page share with them.
 */
#pragma once

#include "base/text.h"
#include "output/report/rows.h"

/* Both build their lines in `line`, whose `failed` tells whether memory ran out. */
void report_print_table(const struct report *report, struct text *line);
void report_print_functions(const struct report *report, struct text *line);

/* Prints and empties the line, without any spaces at its end. */
void print_line(struct text *line);

struct short_text {
	char text[48];
};

/* As --time takes it. */
struct short_text format_window(struct window window);

/* What follows the last slash, or the whole path if nothing does. */
const char *short_file_name(const char *path);
