/* `script --header`: what the header of a perf.data says, in perf's words. */
#pragma once

#include <stdio.h>

#include "input/recording.h"

MUST_CHECK struct hwt_error *header_print(const struct recording *recording, FILE *out);
