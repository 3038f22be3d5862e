/* What `report` and its page say of a recording's triggers. */
#pragma once

#include "input/recording.h"
#include "output/plain_text.h"

typedef void trigger_line_taker(void *context, const char *line);

/* A line for each of the first few, and one that counts the rest. False when memory runs out. */
MUST_CHECK bool triggers_note(const struct recording *recording, bool is_timed,
			      trigger_line_taker *take, void *context);

/* One of them as an object of JSON. NULL when memory runs out. */
json_t *trigger_json(const struct trigger *trigger, bool is_timed);
