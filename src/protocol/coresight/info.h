#pragma once

#include <stdio.h>

#include "input/recording.h"

/* The sections of `info` on CoreSight's trace units and on what each of them wrote. */
MUST_CHECK struct hwt_error *etm_print_info(const struct recording *recording, FILE *out);
