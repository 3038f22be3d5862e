/* Lets through to a sink only the samples that lie inside the session's windows. */
#pragma once

#include "decode/session.h"
#include "perf/sample.h"

struct gate {
	struct sink sink;
	struct sink *output;
	const struct session *session;
};

/* Returns the sink to use in place of `output`, which is that itself if there are no windows. */
struct sink *gate_open(struct gate *gate, const struct session *session, struct sink *output);
