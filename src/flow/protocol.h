/* The table of trace protocols. A new one needs a row here, and a folder of its own. */
#pragma once

#include "walk/decoder.h"

/* Fails, with the reason, unless the recording has trace of a protocol that we decode. */
MUST_CHECK struct hwt_error *decoder_open(const struct decoder_inputs *inputs,
					  struct decoder **decoder);
