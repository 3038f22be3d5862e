/* The changes between two runs, as the table and the JSON of `diff`. */
#pragma once

#include "analysis/diff/changes.h"
#include "output/json.h"

/* Prints those that have changed, but no more than `limit` unless that is 0. */
MUST_CHECK struct hwt_error *change_table_print(const struct changes *changes, size_t limit);

/* It has every function. */
json_t *change_table_json(const struct changes *changes, struct session *const sessions[SIDES]);
