/* Lengths of time as people write and read them, such as "1.5ms". They are nanoseconds in memory.
 */
#pragma once

#include "base/compiler.h"

/*
 * Reads a decimal number and its unit, which is ns, us, ms or s. Returns what follows, or NULL if
 * there is no such duration, or it is too long, or no whole number of nanoseconds.
 */
const char *duration_parse(const char *text, uint64_t *ns);

struct duration_text {
	char text[24];
};

/* To three digits, as "12.3us". */
struct duration_text duration_text(uint64_t ns);
