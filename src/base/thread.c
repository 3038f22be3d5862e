#include "base/thread.h"

#include <sched.h>
#include <signal.h>

enum {
	/* The default of 8 MiB or more for each would count against a limit on address space. */
	STACK_SIZE = 2 << 20
};

/*
 * Linux can queue a new thread behind its maker, and leave another CPU idle for several ticks.
 * Barring the maker's CPU for a moment moves the thread at once, and pins nothing.
 */
static void send_elsewhere(pthread_t thread)
{
	cpu_set_t allowed;
	int here = sched_getcpu();
	if (here < 0 || pthread_getaffinity_np(thread, sizeof(allowed), &allowed) != 0)
		return;

	cpu_set_t others = allowed;
	CPU_CLR(here, &others);
	if (pthread_setaffinity_np(thread, sizeof(others), &others) == 0)
		pthread_setaffinity_np(thread, sizeof(allowed), &allowed);
}

bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
	pthread_attr_t attributes;
	sigset_t all, original;
	if (pthread_attr_init(&attributes) != 0)
		return false;

	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	/* Signals are the business of whoever uses the library. */
	sigfillset(&all);
	/* But a fault that is blocked kills the process, and no handler is asked. */
	sigdelset(&all, SIGBUS);
	sigdelset(&all, SIGSEGV);
	sigdelset(&all, SIGFPE);
	pthread_sigmask(SIG_SETMASK, &all, &original);
	bool started = pthread_create(thread, &attributes, run, argument) == 0;
	pthread_sigmask(SIG_SETMASK, &original, NULL);
	pthread_attr_destroy(&attributes);

	if (started)
		send_elsewhere(*thread);
	return started;
}
