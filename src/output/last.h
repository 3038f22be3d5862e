/* How a run ended, as `last` tells it: in a few lines for people, and as JSON. */
#pragma once

#include "analysis/ending/ending.h"
#include "output/json.h"

/* To standard output. */
MUST_CHECK struct hwt_error *ending_print(const struct ending *ending,
					  const struct session *session);

/* NULL when memory runs out. */
json_t *ending_json(const struct ending *ending, const struct session *session);
