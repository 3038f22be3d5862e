/*
 * `script`: the samples of a recording as text, in the words and columns of `perf script`. Open a
 * session with sequence_decode_options(), fill in the options, and call script_print().
 */
#pragma once

#include "decode/session.h"
#include "perf/script/options.h"

MUST_CHECK struct hwt_error *script_print(struct session *session,
					  const struct script_options *options, int fd);
