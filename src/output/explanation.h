/* What `explain` has found, as a few lines for people and as JSON. */
#pragma once

#include "analysis/explain/explain.h"
#include "output/json.h"

/* To standard output. */
MUST_CHECK struct hwt_error *explanation_print(const struct explanation *explanation,
					       const struct session *session);

/* NULL when memory runs out. */
json_t *explanation_json(const struct explanation *explanation, const struct session *session);
