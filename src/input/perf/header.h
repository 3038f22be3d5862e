/* The header of a perf.data: its events, and where its records and optional sections are. */
#pragma once

#include "input/perf/file.h"

/* `contents` are the whole main file, which becomes the first part. */
MUST_CHECK struct hwt_error *perf_header_read(struct recording *recording, struct bytes contents);
