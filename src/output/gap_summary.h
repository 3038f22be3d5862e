/* What a decode lacked, what that cost, and what would mend it. */
#pragma once

#include <jansson.h>

#include "base/text.h"
#include "flow/gaps.h"
#include "process/history.h"

/* Adds indented lines that are safe for a terminal, or none if there are no gaps. */
void gap_summary_text(const struct gaps *gaps, struct text *text);

/* Adds a warning for each file of another build that has cost only symbols or source lines. */
void gap_summary_wrong_files(const struct gaps *gaps, const struct history *history,
			     struct text *text);

/* An array with an object for each image that was lacking. NULL when memory runs out. */
json_t *gap_summary_json(const struct gaps *gaps);

/* The same for those that no trace was seen to enter. */
json_t *gap_summary_absent_json(const struct gaps *gaps);
