/* Tells which shards belong together. */
#pragma once

#include "decode/selection.h"
#include "input/recording.h"

/* The same for any copy of a recording under the same filters. It only samples the trace. */
uint64_t fingerprint_of(const struct recording *recording, const struct selection *selection);
