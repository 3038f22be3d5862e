/* Tells from a bare CoreSight dump whether it has frames, and of which kind. */
#pragma once

#include "protocol/coresight/config.h"

enum etm_framing guess_framing(struct bytes dump);
