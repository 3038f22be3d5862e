/* Ends in the way that its argument names. Tests find lines by their comments. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "marks.h"

enum {
	BUSY_THREADS = 3,
	DEPTH = 5000,
};

static int *volatile nowhere;
static void (*volatile callback)(void);
static atomic_int running;

MARK(prepare)

static inline __attribute__((always_inline)) void store(int *to, int value)
{
	*to = value; /* the bad store */
}

KEPT static void update(int value)
{
	repeat(prepare, 3);
	store(nowhere, value); /* the inlined call */
	prepare();
}

KEPT static void *spin(void *unused)
{
	running++;
	for (volatile unsigned turns = 0;; turns++)
		continue;
	return unused;
}

KEPT static void *work(void *unused)
{
	pthread_setname_np(pthread_self(), "culprit");
	while (running < BUSY_THREADS)
		usleep(1000);
	update(1); /* the worker's call */
	return unused;
}

static void fail_among_threads(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, spin, NULL);
	pthread_create(&thread, NULL, work, NULL);
	for (int i = 1; i < BUSY_THREADS; i++)
		pthread_create(&thread, NULL, spin, NULL);
	pthread_join(thread, NULL);
}

KEPT static void hijacked(void)
{
	_exit(7);
}

/* Both architectures keep the return address just above the saved frame pointer. */
KEPT static void smash(uintptr_t address)
{
	prepare();
	((volatile uintptr_t *)__builtin_frame_address(0))[1] = address;
}

KEPT static void parse(uintptr_t address)
{
	smash(address); /* the call that never comes back */
	prepare();
}

KEPT static void notify(void)
{
	callback(); /* the null call */
	prepare();
}

KEPT static void check(int is_sound)
{
	if (!is_sound)
		abort(); /* the abort */
}

KEPT static void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	else
		update(1);
	prepare();
}

KEPT static void on_fault(int number)
{
	repeat(prepare, 50000);
	raise(number);
	prepare();
}

int main(int argc, char **argv)
{
	const char *way = argv[argc - 1];

	if (!strcmp(way, "threads"))
		fail_among_threads();
	if (!strcmp(way, "smash") || !strcmp(way, "hijack"))
		parse(*way == 's' ? 0x41414140 : (uintptr_t)hijacked);
	if (!strcmp(way, "null"))
		notify();
	if (!strcmp(way, "deep"))
		descend(DEPTH);
	if (!strcmp(way, "kill"))
		kill(getpid(), SIGKILL);
	if (!strcmp(way, "handler")) {
		sigaction(SIGSEGV,
			  &(struct sigaction){.sa_handler = on_fault,
					      .sa_flags = SA_RESETHAND | SA_NODEFER},
			  NULL);
		update(1);
	}
	if (!strcmp(way, "child") && !fork())
		update(1);
	if (!strcmp(way, "long")) {
		repeat(prepare, 300000);
		update(1);
	}
	wait(NULL);
	check(strcmp(way, "abort"));
	return 3;
}
