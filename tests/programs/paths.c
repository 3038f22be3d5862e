/* Takes branches of every kind. From main() on, its path is the same in every run. */
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "marks.h"

static volatile unsigned sink;
static char buffer[4096];
static jmp_buf escape;

MARK(leaf)

/* Goes deeper than a tracer's stack of return addresses. */
KEPT static void descend(int depth, int escapes)
{
	if (depth)
		descend(depth - 1, escapes);
	else if (escapes)
		longjmp(escape, 1);
	sink++;
}

KEPT static unsigned step(unsigned value)
{
	switch (value % 7) {
	case 0:
		return value / 3 + sink;
	case 1:
		leaf();
		return value + 11;
	case 2:
		return value & 8 ? value * 5 : value - sink;
	case 3:
		return (unsigned)strtol("12345", NULL, 10) + value;
	case 4:
		return (unsigned)strlen(memset(buffer, 'x', value % sizeof(buffer))) + value + 1;
	case 5:
		return value + (getpid() > 0);
	default:
		return value ^ 0x5a5a;
	}
}

int main(void)
{
	for (unsigned i = 0; i < 100; i++)
		sink = step(i * 2654435761U >> 20);
	descend(100, 0);
	if (!setjmp(escape))
		descend(5, 1);
	descend(3, 0);
	return 0;
}
