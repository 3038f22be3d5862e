/*
 * Makes samples as perf does for Intel PT: each at the point where its instruction, branch or event
 * is met, with the time that the flow has given by then.
 */
#pragma once

#include "flow/flow.h"

struct sampler;

/* Each returns false when it stops at the limit, to be called again. */
bool points_play_steps(struct sampler *sampler, size_t end);
bool points_play_mark(struct sampler *sampler, const struct mark *mark);
