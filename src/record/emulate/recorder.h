/*
 * Records without trace hardware. It runs the command under QEMU with our plugin, which says
 * through the channel which blocks of code each thread ran. A catalog keeps what those blocks are,
 * a tracer works out what their branches did, the protocol's encoder makes trace of that, and
 * data_file.c writes the perf.data.
 */
#pragma once

#include "record/emulate/plan.h"

MUST_CHECK struct hwt_error *emulation_record(const struct emulation_plan *plan,
					      struct record_outcome *outcome);
