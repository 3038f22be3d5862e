/* Calls of a known length each, in threads, in a recursion, and of functions that share a name. */
#include <pthread.h>
#include <stdlib.h>

#include "marks.h"

/* In chosen_twin.c, which has a step() and an atoi() of its own. */
void twin(int times);

MARK(here)

static volatile int sink;

KEPT static void step(int times)
{
	repeat(here, times);
	sink = times;
}

KEPT static void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	step(depth + 1);
	sink = depth;
}

static inline __attribute__((always_inline)) void tally(int times)
{
	for (int i = 0; i < times; i++)
		sink = i;
}

KEPT static void *serve(void *base)
{
	for (int i = 0; i < 20; i++) {
		step(*(int *)base + i);
		twin(*(int *)base + 15 + i);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static int (*volatile from_libc)(const char *) = atoi;
	int bases[] = {100, 101};
	pthread_t threads[2];

	descend(3);
	for (int i = 1; i <= 3; i++) {
		tally(10 * i * argc);
		sink = from_libc(argv[0]);
	}
	for (int i = 0; i < 2; i++)
		if (pthread_create(&threads[i], NULL, serve, &bases[i]))
			return 1;
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
