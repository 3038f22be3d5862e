/* Lists the packets of CoreSight, a fragment and a source at a time. See struct dump_ops. */
#pragma once

#include <stdio.h>

#include "input/recording.h"

MUST_CHECK struct hwt_error *etm_dump_open(const struct recording *recording, void **state);

/* Lists the fragments within one of the recording's buffers. */
MUST_CHECK struct hwt_error *etm_dump_buffer(const struct recording *recording, void *state,
					     struct bytes buffer, FILE *out);

/* Says what trace is in no fragment, if any. */
void etm_dump_warnings(void *state, FILE *out);

void etm_dump_close(void *state);
