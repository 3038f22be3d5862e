/* `stat`: a recording's counts, for people or as JSON. */
#pragma once

#include <stdio.h>

#include "flow/tally.h"

void stat_print(const struct tally *tally, FILE *out);

MUST_CHECK struct hwt_error *stat_print_json(const struct tally *tally, FILE *out);
