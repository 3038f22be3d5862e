/*
 * The loader gathers the kernel's records in the file's order. This then puts them in time order.
 */
#pragma once

#include "input/recording.h"

/* Makes room for more records, unless they would then be past the limit. */
MUST_CHECK struct hwt_error *sideband_reserve(struct recording *recording, size_t more);

/* Drops the malformed records with a warning, and puts the rest in perf's order of delivery. */
MUST_CHECK struct hwt_error *sideband_order(struct recording *recording);
