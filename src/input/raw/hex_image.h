/* Firmware as flash tools take it: Intel HEX and Motorola S-records, whose lines have addresses. */
#pragma once

#include "input/recording.h"

/* "Intel HEX" or "S-record" if the file begins as such text. Else NULL. */
const char *hex_image_format(struct bytes contents);

/*
 * Adds each stretch of the file to the recording's code, under the names in `file`. Unless
 * `moved_to` is NULL, the whole image is moved so that it begins there.
 */
MUST_CHECK struct hwt_error *hex_image_place(struct recording *recording, struct placed_code file,
					     const uint64_t *moved_to);
