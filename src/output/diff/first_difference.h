/* Where two runs part, as the text and the JSON of `diff --first`. */
#pragma once

#include "analysis/diff/first.h"
#include "output/json.h"

MUST_CHECK struct hwt_error *first_difference_print(const struct first_difference *first);

json_t *first_difference_json(const struct first_difference *first);
