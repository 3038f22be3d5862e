/* Runs itself again while a timer sends signals, and prints those that are blocked then. */
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "marks.h"

enum {
	PERIOD_NS = 200000,
	MOST_TICKS = 200,
	/* They make the exec last for many periods. */
	ARGUMENTS = 10000,
};

MARK(in_child)

static timer_t timer;

static void on_tick(int number)
{
	static int ticks;

	/* So that even the slowest machine gets to the exec. */
	if (number == SIGURG && ++ticks == MOST_TICKS)
		timer_settime(timer, 0, &(struct itimerspec){0}, NULL);
}

/* A SIGURG that reaches the new program does no harm. */
static void start_ticks(void)
{
	struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGURG};

	signal(SIGURG, on_tick);
	timer_create(CLOCK_MONOTONIC, &event, &timer);
	timer_settime(timer, 0, &(struct itimerspec){{0, PERIOD_NS}, {0, PERIOD_NS}}, NULL);
}

static int print_blocked(void)
{
	sigset_t blocked;

	in_child();
	sigprocmask(SIG_BLOCK, NULL, &blocked);
	for (int number = 1; number < NSIG; number++)
		if (sigismember(&blocked, number))
			printf("%d\n", number);
	return 0;
}

int main(int argc, char **argv)
{
	static char *arguments[ARGUMENTS + 1];
	sigset_t blocked;

	if (argc > 1)
		return print_blocked();
	for (int i = 0; i < ARGUMENTS; i++)
		arguments[i] = (char *)"x";
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGUSR1);
	sigprocmask(SIG_SETMASK, &blocked, NULL);
	start_ticks();
	execv(argv[0], arguments);
	return 1;
}
