#pragma once

#include "walk/protocol.h"

extern const struct protocol coresight_protocol;
