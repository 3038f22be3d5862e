#pragma once

#include "protocol/protocol.h"

extern const struct protocol pt_protocol;
