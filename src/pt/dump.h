/* Lists the packets of Intel PT, in the words of `perf report -D`. */
#pragma once

#include <stdio.h>

#include "base/reader.h"

/* Starts at the first PSB, as a ring buffer or a sample can begin in the middle of a packet. */
void pt_dump(struct bytes trace, FILE *out);
