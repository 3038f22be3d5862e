#pragma once

#include "protocol/protocol.h"

extern const struct protocol coresight_protocol;
