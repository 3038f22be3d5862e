/* The decoder of a session that reads the sideband alone. It has no streams. */
#pragma once

#include "base/error.h"
#include "protocol/decoder.h"

MUST_CHECK struct hwt_error *idle_decoder_open(struct decoder **decoder);
