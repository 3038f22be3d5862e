/* Prints what the header of a perf.data says, in perf's words, for `script --header`. */
#pragma once

#include <stdio.h>

#include "input/recording.h"

MUST_CHECK struct hwt_error *header_print(const struct recording *recording, FILE *out);
