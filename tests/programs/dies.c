/* Dies in the way that its first argument names. With a second, a handler ends it instead. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "marks.h"

MARK(before)

KEPT static void on_fault(int number)
{
	_exit(number);
}

KEPT static int dispatch(int (*callback)(int), int value)
{
	return callback(value * 3 + 1) + 1;
}

int main(int argc, char **argv)
{
	if (argc > 2)
		sigaction(SIGSEGV,
			  &(struct sigaction){.sa_handler = on_fault,
					      .sa_flags = *argv[2] == 'i' ? SA_SIGINFO : 0},
			  NULL);
	before();
	if (!strcmp(argv[1], "trap"))
		__builtin_trap();
#ifdef __x86_64__
	if (!strcmp(argv[1], "avx512"))
		__asm__ volatile("vpxord %zmm0, %zmm0, %zmm0");
#endif
	if (!strncmp(argv[1], "call", strlen("call")))
		return syscall(SYS_io_uring_setup, 0, NULL) == -1 && !strcmp(argv[1], "call");
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): that is the point. */
	return dispatch((int (*)(int))strtoul(argv[1], NULL, 0), argc);
}
