/* Turns the kernel's records, gathered in the order of the file, into the sideband. */
#pragma once

#include "input/recording.h"

/* Drops the malformed records with a warning, and puts the rest in perf's order of delivery. */
MUST_CHECK struct hwt_error *sideband_order(struct recording *recording);
