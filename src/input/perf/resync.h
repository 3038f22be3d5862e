/* Records have no sync mark, so after damage they are found again by how they look. */
#pragma once

#include "input/perf/file.h"

/* A loose test, which the records of a later perf pass too. `position` is at most the size. */
bool perf_could_be_record(struct bytes records, size_t position);

/* Whether the bytes from `start` to `end` are an AUXTRACE record, whatever its header says. */
bool perf_fits_auxtrace(struct bytes records, size_t start, size_t end);

/* Where the first run of sound records begins, at `from` or later. The part's size if none does. */
size_t perf_find_records(const struct perf_part *part, size_t from);
