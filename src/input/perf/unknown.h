/* Names what a perf.data has that is newer than we are, so that nothing is skipped in silence. */
#pragma once

#include "input/perf/file.h"

/* Notes a record whose type we do not know. */
void perf_unknown_note_record(struct perf_file *file, uint32_t type);

/* Adds a warning each for unknown records, sections and fields of samples. */
MUST_CHECK struct hwt_error *perf_unknown_warn(struct recording *recording);
