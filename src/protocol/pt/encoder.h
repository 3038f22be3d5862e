/* Intel PT, from a CPU whose TSC and core both tick once a nanosecond. */
#pragma once

#include "input/recording.h"
#include "record/emulate/encoder.h"

enum {
	EMULATED_BUS_RATIO = 10,
	/* A crystal of 25 MHz, as in hardware, so by default an MTC comes every 320 ns. */
	EMULATED_TSC_A_CRYSTAL_TICK = 40,
};

/* NULL when memory runs out. `config` outlives it. */
struct encoder *pt_encoder_new(const struct pt_config *config);
