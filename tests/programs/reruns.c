/* Runs itself again, in the way that its argument names. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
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

static int open_program(void)
{
	return open("reruns", O_RDONLY | O_CLOEXEC);
}

static int open_deleted(void)
{
	int fd = open_program();

	unlink("reruns");
	return fd;
}

static int copy_to_memory(void)
{
	int from = open_program(), to = memfd_create("reruns", MFD_CLOEXEC);

	while (sendfile(to, from, NULL, 1 << 20) > 0)
		;
	return to;
}

static volatile sig_atomic_t signals;

static void on_signal(int number)
{
	signals += number == SIGUSR1;
}

/* Only the kernel finds that an argument is too long, when all else is ready. */
static int fail_to_exec(int fd)
{
	static char too_long[1 << 22];

	memset(too_long, 'x', sizeof(too_long) - 1);
	signal(SIGUSR1, on_signal);
	fexecve(fd, (char *[]){child_argv[0], too_long, NULL}, environ);
	printf("too long: %d, closes on exec: %d\n", errno == E2BIG, fcntl(fd, F_GETFD));
	kill(getpid(), SIGUSR1);
	printf("signals: %d\n", signals);
	return 0;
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
	if (!strcmp(way, "descriptor"))
		exec_path(argv[2], open_program());
	if (!strcmp(way, "folder"))
		exec_path(argv[2], open(".", O_RDONLY | O_CLOEXEC));
	if (!strcmp(way, "fexecve"))
		fexecve(open_program(), child_argv, environ);
	if (!strcmp(way, "at_file"))
		execveat(open_program(), "", child_argv, environ, AT_EMPTY_PATH);
	if (!strcmp(way, "at_folder"))
		execveat(open("/", O_RDONLY | O_CLOEXEC), argv[2] + 1, child_argv, environ, 0);
	if (!strcmp(way, "at_cwd"))
		execveat(AT_FDCWD, argv[2], child_argv, environ, AT_SYMLINK_NOFOLLOW);
	if (!strcmp(way, "another"))
		fexecve(open(argv[2], O_RDONLY), child_argv, environ);
	if (!strcmp(way, "deleted"))
		fexecve(open_deleted(), child_argv, environ);
	if (!strcmp(way, "memory"))
		fexecve(copy_to_memory(), child_argv, environ);
	if (!strcmp(way, "failure"))
		return fail_to_exec(copy_to_memory());
	perror(way);
	return 1;
}
