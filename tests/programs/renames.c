/* One thread names another, which then runs. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <pthread.h>

static void *wait_for(void *barrier)
{
	pthread_barrier_wait(barrier);
	return NULL;
}

int main(void)
{
	pthread_barrier_t named;
	pthread_t thread;

	if (pthread_barrier_init(&named, NULL, 2) ||
	    pthread_create(&thread, NULL, wait_for, &named) || pthread_setname_np(thread, "worker"))
		return 1;
	wait_for(&named);
	return pthread_join(thread, NULL);
}
