/* Four threads, in two waves. The nth calls work() 100 n times. */
#include <pthread.h>

#include "marks.h"

MARK(work)

static void *run(void *times)
{
	repeat(work, *(int *)times);
	return NULL;
}

int main(void)
{
	int times[2][2] = {{100, 200}, {300, 400}};
	for (int wave = 0; wave < 2; wave++) {
		pthread_t threads[2];
		for (int i = 0; i < 2; i++)
			if (pthread_create(&threads[i], NULL, run, &times[wave][i]))
				return 1;
		for (int i = 0; i < 2; i++)
			pthread_join(threads[i], NULL);
	}
	return 0;
}
