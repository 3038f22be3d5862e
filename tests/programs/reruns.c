/* Runs itself again, in the way that its argument names. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "marks.h"

MARK(in_child)

static char *child_argv[] = {(char *)"reruns", (char *)"child", NULL};

/* The path can have a %d for the number. */
static void exec_path(const char *pattern, int number)
{
	const char *gap = strstr(pattern, "%d");
	char path[64];

	if (gap)
		snprintf(path, sizeof(path), "%.*s%d%s", (int)(gap - pattern), pattern, number,
			 gap + 2);
	execv(gap ? path : pattern, child_argv);
}

static int run_child(void)
{
	in_child();
	puts("child ran");
	return 0;
}

int main(int argc, char **argv)
{
	const char *way = argc > 1 ? argv[1] : "";

	if (!strcmp(way, "child"))
		return run_child();
	if (!strcmp(way, "exe") && chdir("/") == 0)
		exec_path(argv[2], getpid());
	perror(way);
	return 1;
}
