/* An ELF file that was linked for the addresses at which it ran. */
#pragma once

#include "input/recording.h"

/* Adds each executable segment of a whole file to the recording's code. */
MUST_CHECK struct hwt_error *firmware_place(struct recording *recording, struct placed_code file);
