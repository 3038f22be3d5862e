/* `dump`: every record in the order of the file, and the packets of the trace, with offsets. */
#pragma once

#include <stdio.h>

#include "input/recording.h"

/* Fails only if `out` does, and then stops early. */
MUST_CHECK struct hwt_error *dump_print(const struct recording *recording, FILE *out);
