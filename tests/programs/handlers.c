/* A fast timer interrupts indirect calls, and the program also calls the timer's handler itself. */
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>

#include "marks.h"

static volatile sig_atomic_t alarms;

MARK(step)

KEPT static void on_alarm(int number)
{
	alarms += number == SIGALRM;
}

int main(void)
{
	void (*volatile by_pointer)(void) = step, (*volatile handler)(int) = on_alarm;
	long steps = 0;

	signal(SIGALRM, on_alarm);
	for (int i = 0; i < 7; i++)
		handler(0);
	setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, NULL);
	for (; alarms < 40; steps++)
		by_pointer();
	signal(SIGALRM, SIG_IGN);
	printf("%d %ld\n", alarms, steps);
	return 0;
}
