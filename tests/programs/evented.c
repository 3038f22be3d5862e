/* Does a known number of things that events can count: calls, writes, faults and sleeps. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
	ROUNDS = 20,
	PAGE = 4096
};

volatile long watched;

__attribute__((noinline)) static void spin(void)
{
	for (volatile int i = 0; i < 2000; i = i + 1)
		;
}

__attribute__((noinline, used)) static void outside(void)
{
	spin();
	watched = watched + 1;
}

__attribute__((noinline, used)) static void inside(char *page)
{
	spin();
	*page = 1;
}

int main(void)
{
	char *pages = mmap(NULL, (size_t)ROUNDS * PAGE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (long round = 0; round < ROUNDS; round++) {
		outside();
		syscall(SYS_getppid);
		inside(pages + round * PAGE);
		syscall(SYS_close, 100 + round);
	}
	nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
	return puts("done") < 0;
}
