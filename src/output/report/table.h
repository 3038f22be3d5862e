/*
 * The report as text for people. report.c calls one of these once the rows are built.
 */
#pragma once

#include "output/human_text.h"
#include "output/report/rows.h"

/* Both build their lines in `line`, whose `failed` tells whether memory ran out. */
void report_print_table(const struct report *report, struct text *line);
void report_print_functions(const struct report *report, struct text *line);
