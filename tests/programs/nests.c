/* Calls leaf() by known ways, in two threads. Its tail call is a jump by a register. */
#include <pthread.h>
#include <sched.h>

#include "marks.h"

#define NO_TAIL_CALL __asm__ volatile("")

MARK(leaf)

static void (*volatile to_leaf)(void) = leaf;

KEPT static void tail(void)
{
	to_leaf();
}

KEPT static void descend(int levels)
{
	sched_yield();
	if (levels)
		descend(levels - 1);
	else
		tail();
	NO_TAIL_CALL;
}

KEPT static void *work(void *levels)
{
	descend(*(int *)levels);
	leaf();
	return NULL;
}

int main(void)
{
	int deep = 2, shallow = 0;
	pthread_t thread;

	if (pthread_create(&thread, NULL, work, &shallow))
		return 1;
	work(&deep);
	return pthread_join(thread, NULL) != 0;
}
