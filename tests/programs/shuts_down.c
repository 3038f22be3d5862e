/* Works on after a signal, for as long as its descriptor argument stays open. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "marks.h"

MARK(in_shutdown)

int main(int argc, char **argv)
{
	sigset_t signals;
	int number;
	char byte;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGQUIT);
	sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_BLOCK, &signals, 0);
	if (argc != 2 || write(1, "ready\n", 6) < 0 || sigwait(&signals, &number) ||
	    write(1, "stopping\n", 9) < 0 || read((int)strtol(argv[1], 0, 10), &byte, 1) < 0)
		return 100;
	usleep(100000);
	repeat(in_shutdown, 50);
	return number;
}
