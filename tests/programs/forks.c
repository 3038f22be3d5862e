/* Forks. The child runs the arguments as a command, if there are any. Ends as the child does. */
#include <sys/wait.h>
#include <unistd.h>

#include "marks.h"

MARK(before)
MARK(in_child)
MARK(in_parent)
MARK(after_failed_exec)

int main(int argc, char **argv)
{
	repeat(before, 2);
	if (fork() == 0) {
		repeat(in_child, 3);
		if (argc > 1) {
			execv(argv[1], argv + 1);
			after_failed_exec();
		}
		_exit(7);
	}
	int status = 0;
	wait(&status);
	repeat(in_parent, 5);
	return WEXITSTATUS(status);
}
