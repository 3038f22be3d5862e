/* The ways in which a report is printed. Each gives false when memory runs out. */
#pragma once

#include "base/text.h"
#include "output/report/rows.h"

bool report_print_table(const struct report *report);
bool report_print_functions(const struct report *report);

/* Prints and empties the line, without any spaces at its end. */
void print_line(struct text *line);

struct short_text {
	char text[48];
};

/* To three digits, as "12.3us". */
struct short_text format_time(uint64_t ns);

/* The same, as "12.3M". */
struct short_text format_count(uint64_t count);

/* As --time takes it. */
struct short_text format_window(struct window window);
