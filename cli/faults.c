#include "faults.h"

#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file_watch.h"
#include "base/printable.h"
#include "cli.h"
#include "progress.h"

/* Reading past a file's new end raises the first. Bytes that change once checked can lead to any.
 */
static const int signals[] = {SIGBUS, SIGSEGV, SIGFPE, SIGABRT};
static struct sigaction earlier[NSIG];

/* An output has a name before it is whole only where the file system lacks O_TMPFILE. */
static void remove_unfinished_outputs(void)
{
	enum {
		MOST_DESCRIPTORS = 1024
	};
	char mark[32], link[32], path[PATH_MAX];

	snprintf(mark, sizeof(mark), "/.hwtrace-%d-", getpid());
	for (int fd = STDERR_FILENO + 1; fd < MOST_DESCRIPTORS; fd++) {
		snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
		ssize_t length = readlink(link, path, sizeof(path) - 1);
		path[MAX(length, 0)] = 0;
		if (strstr(path, mark))
			unlink(path);
	}
}

/* Without stdio's streams, whose locks another thread can hold. */
static _Noreturn void give_up(const char *name)
{
	static atomic_flag is_ending = ATOMIC_FLAG_INIT;
	char line[PATH_MAX + 128];

	while (atomic_flag_test_and_set(&is_ending))
		pause();
	remove_unfinished_outputs();
	progress_wipe();
	int length =
		snprintf(line, sizeof(line), "hwtrace: %.*s: " FILE_CHANGED "\n", PATH_MAX, name);
	make_printable(line, length);
	ssize_t written = write(STDERR_FILENO, line, length);
	(void)written;
	_exit(EXIT_FAILED);
}

static void take_fault(int number, siginfo_t *fault, void *context)
{
	bool was_sent = fault->si_code <= 0;
	const char *name = file_watch_blame(number == SIGBUS && !was_sent ? fault->si_addr : NULL);

	(void)context;
	if (name)
		give_up(name);
	/* The instruction runs again, and so faults again. */
	sigaction(number, &earlier[number], NULL);
	if (was_sent)
		raise(number);
}

void faults_catch(void)
{
	/* Looking for the cause reads the files, which can fault in turn. */
	const struct sigaction action = {.sa_sigaction = take_fault,
					 .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};

	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		if (sigaction(signals[i], NULL, &earlier[signals[i]]) == 0 &&
		    earlier[signals[i]].sa_handler != SIG_IGN)
			sigaction(signals[i], &action, NULL);
}
