/* Reads the clock, which the C library does through the vDSO if there is one. */
#include <stdio.h>
#include <sys/auxv.h>
#include <time.h>

int main(void)
{
	struct timespec now;

	for (int i = 0; i < 25; i++)
		clock_gettime(CLOCK_MONOTONIC, &now);
	printf("%d\n", getauxval(AT_SYSINFO_EHDR) != 0);
	return 0;
}
