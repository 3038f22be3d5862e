/* A library for loads.c, whose code differs with TIMES. */
#include "marks.h"

#ifndef TIMES
#define TIMES 1
#endif

MARK(in_library)

void entry(void);

void entry(void)
{
	repeat(in_library, TIMES);
}
