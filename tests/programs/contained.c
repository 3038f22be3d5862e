/* With an argument, lays that program over itself in a mount namespace of its own, and runs it. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include "marks.h"

/* It lingers, as a process's root can be read only while it lives. */
KEPT static int WHERE(void)
{
	return usleep(500000);
}

int main(int argc, char **argv)
{
	if (argc == 1)
		return WHERE();
	if (WHERE() || unshare(CLONE_NEWNS) || mount(argv[1], argv[0], NULL, MS_BIND, NULL))
		return 1;
	return execl(argv[0], argv[0], NULL);
}
