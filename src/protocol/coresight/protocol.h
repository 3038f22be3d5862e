#pragma once

#include "protocol/protocol.h"

extern const struct protocol coresight_protocol;
extern const struct sample_rules etm_sample_rules;
