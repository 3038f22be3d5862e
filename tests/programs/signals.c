/* Takes signals that it sends itself, that faults raise, and that a timer sends at any time. */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>

#include "marks.h"

static sigjmp_buf recovery;
static volatile sig_atomic_t alarms;
static int *volatile nowhere;

MARK(spin)
MARK(recovered)
MARK(unreached)

KEPT static void on_raise(int number)
{
	(void)number;
}

KEPT static void on_fault(int number)
{
	siglongjmp(recovery, number);
}

KEPT static void on_alarm(int number)
{
	alarms += number == SIGALRM;
}

static void handle(int number, void (*handler)(int))
{
	sigaction(number, &(struct sigaction){.sa_handler = handler}, NULL);
}

KEPT static void fault(void)
{
	if (!sigsetjmp(recovery, 1)) {
		*nowhere = 1;
		unreached();
	}
	recovered();
}

KEPT static int spin_until_alarm(void)
{
	int spins = 0, earlier = alarms;
	setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100}, NULL);
	for (; alarms == earlier; spins++)
		spin();
	return spins;
}

int main(void)
{
	int spins = 0;
	handle(SIGUSR1, on_raise);
	handle(SIGSEGV, on_fault);
	handle(SIGALRM, on_alarm);
	for (int i = 0; i < 3; i++)
		raise(SIGUSR1);
	for (int i = 0; i < 2; i++)
		fault();
	for (int i = 0; i < 4; i++)
		spins += spin_until_alarm();
	printf("%d\n", spins);
	return 0;
}
