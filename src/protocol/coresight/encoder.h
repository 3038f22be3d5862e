/* ETMv4.4 in frames, with context IDs, and timestamps that count nanoseconds. */
#pragma once

#include "record/emulate/encoder.h"

enum {
	EMULATED_TRCCONFIGR = 0x840,
	EMULATED_TRCIDR0 = 0x28000ea1,
	EMULATED_TRCIDR1 = 0x4100f443,
	EMULATED_TRCIDR2 = 0x488,
};

/* NULL when memory runs out. */
struct encoder *etm_encoder_new(uint8_t trace_id, int32_t tid);
