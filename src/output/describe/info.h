/* `info`: what was recorded, how and on what, for a person to read. It decodes no trace. */
#pragma once

#include <stdio.h>

#include "input/recording.h"

/* Fails only if `out` does. */
MUST_CHECK struct hwt_error *info_print(const struct recording *recording, FILE *out);
