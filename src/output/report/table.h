/* The ways in which a report is printed. Each gives false when memory runs out. */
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
