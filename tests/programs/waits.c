/* Stops of every kind. Only `naps` and `is_woken` wait in the kernel. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "marks.h"

static volatile int sink, ticks;
static int *volatile nowhere;
static sigjmp_buf recovery;

KEPT static void works(int rounds)
{
	while (rounds--)
		sink++;
}

KEPT static void naps(void)
{
	usleep(20000);
	sink++;
}

KEPT static void on_alarm(int signal)
{
	ticks += !!signal;
}

KEPT static void on_fault(int signal)
{
	siglongjmp(recovery, signal);
}

static void set_alarm(int microseconds)
{
	ticks = 0;
	setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = microseconds}, NULL);
}

KEPT static void is_interrupted(void)
{
	while (!ticks)
		works(100);
}

KEPT static void is_woken(void)
{
	set_alarm(20000);
	while (!ticks)
		usleep(900000);
}

KEPT static void faults(void)
{
	*nowhere = 1;
}

KEPT static void traps(void)
{
#if defined(__x86_64__) || defined(__i386__)
	__asm__ volatile("int3");
#else
	__builtin_trap();
#endif
}

static void *worker(void *unused)
{
	works(200000);
	naps();
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc > 1)
		return *argv[1] == 'e' ? execl(argv[0], argv[0], "again", NULL) : 0;
	signal(SIGALRM, on_alarm);
	signal(SIGSEGV, on_fault);
	signal(SIGTRAP, on_fault);
	signal(SIGILL, on_fault);
	set_alarm(3000);
	is_interrupted();
	is_woken();
	if (!sigsetjmp(recovery, 1))
		faults();
	if (!sigsetjmp(recovery, 1))
		traps();

	pthread_create(&thread, NULL, worker, NULL);
	naps();
	pthread_join(thread, NULL);
	if (!fork()) {
		works(1000);
		_exit(0);
	}
	wait(NULL);
	execl(argv[0], argv[0], "again", NULL);
	return 1;
}
