#pragma once

#include "walk/protocol.h"

extern const struct protocol pt_protocol;
