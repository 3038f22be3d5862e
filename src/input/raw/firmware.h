/* An ELF file that was linked for the addresses at which it ran. */
#pragma once

#include "input/recording.h"

/* Adds each executable segment of a whole file to the recording's code. */
MUST_CHECK struct hwt_error *firmware_place(struct recording *recording, struct placed_code file);

/* "a", "r" or "m" from the build attributes of 32-bit Arm code. NULL for any other file. */
const char *firmware_profile(const char *path);
