/* `stat`: a recording's counts, for people or as JSON. */
#pragma once

#include <stdio.h>

#include "flow/tally.h"

MUST_CHECK struct hwt_error *stat_print(const struct tally *tally, const struct gaps *gaps,
					FILE *out);

MUST_CHECK struct hwt_error *stat_print_json(const struct tally *tally, const struct gaps *gaps,
					     FILE *out);
