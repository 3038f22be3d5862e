/* `script`: the samples of a recording as text, in the words and columns of `perf script`. */
#pragma once

#include "flow/itrace.h"
#include "flow/session.h"
#include "output/script/fields.h"

struct script_options {
	struct itrace itrace;
	struct fields fields;
	bool nanoseconds;
};

MUST_CHECK struct hwt_error *script_print(struct session *session,
					  const struct script_options *options, int fd);
