#include "base/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/path.h"

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status;
	(void)type;
	(void)place;
	remove(path);
	return 0;
}

static void remove_tree(const char *path)
{
	nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

/* Else we would hold open the parent's files and sockets, and other sweepers' lifelines. */
static void close_all_but(int kept)
{
	const int first = STDERR_FILENO + 1;
	for (int fd = first; fd < kept; fd++)
		close(fd);
	closefrom(MAX(kept + 1, first));
}

/* In a session of its own, so that Ctrl-C does not reach it. */
static _Noreturn void sweep(const char *path, const int ends[2])
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	setsid();
	close(ends[1]);
	close_all_but(ends[0]);

	char byte;
	while (read(ends[0], &byte, 1) < 0 && errno == EINTR)
		continue;
	remove_tree(path);
	_exit(0);
}

static struct hwt_error *start_sweeper(struct scratch *scratch)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_os("cannot make a pipe");

	scratch->sweeper = fork();
	if (!scratch->sweeper)
		sweep(scratch->path, ends);
	struct hwt_error *error = scratch->sweeper < 0 ? error_os("cannot start a process") : NULL;
	close(ends[0]);
	if (error)
		close(ends[1]);
	scratch->lifeline = ends[1];
	return error;
}

struct hwt_error *scratch_open(struct scratch *scratch)
{
	const char *directory = path_of_temporaries();
	char *path;
	if (asprintf(&path, "%s/hwtrace-XXXXXX", directory) < 0)
		return error_no_memory();
	if (!mkdtemp(path)) {
		struct hwt_error *error = error_os(
			"cannot make a temporary folder in %s (TMPDIR moves it)", directory);
		free(path);
		return error;
	}
	scratch->path = path;
	return scratch->must_not_fork ? NULL : start_sweeper(scratch);
}

void scratch_close(struct scratch *scratch)
{
	if (scratch->path)
		remove_tree(scratch->path);
	if (scratch->sweeper > 0) {
		/* It would wait for any fork of ours that has the lifeline too. */
		kill(scratch->sweeper, SIGKILL);
		close(scratch->lifeline);
		waitpid(scratch->sweeper, NULL, 0);
	}
	free(scratch->path);
	*scratch = (struct scratch){0};
}
