/* CoreSight as a protocol of the library. */
#pragma once

#include "protocol/decoder.h"

MUST_CHECK struct hwt_error *etm_decoder_open(const struct decoder_inputs *inputs,
					      struct decoder **decoder);
