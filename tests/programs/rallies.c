/* Two threads take turns through memory alone, while a third sleeps for 100 ms. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "marks.h"

static atomic_int turn;
static atomic_bool has_slept;

MARK(ping)
MARK(pong)

KEPT static void toil(void)
{
	for (volatile int i = 0; i < 5000; i++)
		continue;
}

static void play(void (*hit)(void), int first)
{
	for (int own = first; own < 10; own += 2) {
		while (turn != own)
			continue;
		toil();
		hit();
		toil();
		turn++;
	}
}

static void *answer(void *unused)
{
	play(pong, 1);
	return unused;
}

KEPT static void *nap(void *unused)
{
	usleep(100000);
	has_slept = 1;
	return unused;
}

int main(void)
{
	pthread_t threads[2];

	pthread_create(&threads[0], NULL, nap, NULL);
	pthread_create(&threads[1], NULL, answer, NULL);
	play(ping, 0);
	while (!has_slept)
		toil();
	return pthread_join(threads[0], NULL) || pthread_join(threads[1], NULL);
}
