/* Intel PT as a decoder: one stream for each of the recording's queues. */
#pragma once

#include "protocol/decoder.h"

MUST_CHECK struct hwt_error *pt_decoder_open(const struct decoder_inputs *inputs,
					     struct decoder **decoder);
