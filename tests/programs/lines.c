/* Short enough to list every instruction, with loops, calls and a function that is inlined. */
#include <stdlib.h>

static volatile int total;

static inline int square(int n)
{
	return n * n;
}

static __attribute__((noinline)) void add(int n)
{
	total += square(n);
}

int main(void)
{
	for (int i = 0; i < total + 5 && i < 20; i++)
		add(i);
	return total ? EXIT_SUCCESS : EXIT_FAILURE;
}
