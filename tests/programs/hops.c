/* Each argument is CPU:TIMES. In turn, it moves to that CPU and calls work() so many times. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <sched.h>
#include <stdlib.h>

#include "marks.h"

MARK(work)

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		char *colon;
		cpu_set_t set;

		CPU_ZERO(&set);
		CPU_SET(strtoul(argv[i], &colon, 10), &set);
		if (sched_setaffinity(0, sizeof(set), &set))
			return 1;
		repeat(work, (int)strtol(colon + 1, NULL, 10));
	}
	return 0;
}
