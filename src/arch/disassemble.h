/* Superseded by arch/arch.h. */
#pragma once

#include "arch/arch.h"
