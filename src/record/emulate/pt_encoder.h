/* Intel PT, from a CPU whose TSC and core both tick once a nanosecond. */
#pragma once

#include "input/recording.h"
#include "record/emulate/encoder.h"

enum {
	EMULATED_BUS_RATIO = 10,
	EMULATED_TSC_A_CRYSTAL_TICK = 400,
};

/* NULL when memory runs out. `config` outlives it. */
struct encoder *pt_encoder_new(const struct pt_config *config);
