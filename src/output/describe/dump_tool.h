/* The fields of the records that the recorder writes itself, for `dump`. */
#pragma once

#include <stdio.h>

#include "input/perf/walk.h"

/* "PERF_RECORD_", the type and the fields. Lists go on further lines. */
void dump_tool_record(const struct file_record *record, FILE *out);
