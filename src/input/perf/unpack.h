/* Unpacks the zstd stream that runs through the compressed records of a part. */
#pragma once

#include "input/perf/file.h"

/* Fills in the part's unpacked bytes. Damage ends them early, with a warning. */
MUST_CHECK struct hwt_error *perf_unpack(struct recording *recording, struct perf_part *part);
