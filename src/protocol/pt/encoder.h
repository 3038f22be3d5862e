/*
 * Intel PT for `record --emulate`, as from a CPU whose TSC and core both tick once a nanosecond. It
 * is reached through pt_recording_ops.
 */
#pragma once

#include "record/emulate/encoder.h"

extern const struct emulation_ops pt_emulation_ops;
