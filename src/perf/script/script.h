/* `script`: the samples of a recording as text, in the words and columns of `perf script`. */
#pragma once

#include "decode/session.h"
#include "perf/script/options.h"

MUST_CHECK struct hwt_error *script_print(struct session *session,
					  const struct script_options *options, int fd);
