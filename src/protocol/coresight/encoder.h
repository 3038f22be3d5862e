/*
 * CoreSight for `record --emulate`: ETMv4.4 in frames, with context IDs, and timestamps that count
 * nanoseconds. It is reached through etm_recording_ops.
 */
#pragma once

#include "record/emulate/encoder.h"

extern const struct emulation_ops etm_emulation_ops;
