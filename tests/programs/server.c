/*
 * Usage: server ROUNDS MILLISECONDS
 * A client sends rounds of 10,000 requests over a socket, and one in each round makes the server's
 * thread wait for so long.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "marks.h"

enum {
	ROUND = 10000,
	SLOW_REQUEST = 7777,
	BATCH = 100,
};

static volatile int sink;
static int ends[2], wait_ms;

KEPT static void look_up(int rounds)
{
	while (rounds--)
		sink++;
}

KEPT static void read_from_disk(void)
{
	usleep(wait_ms * 1000);
	look_up(20000);
	sink++;
}

KEPT static void parse(int request)
{
	sink += request;
}

KEPT static void handle(int request)
{
	parse(request);
	look_up(10);
	if (request == SLOW_REQUEST)
		read_from_disk();
	sink++;
}

static void *serve(void *unused)
{
	int requests[BATCH];

	while (recv(ends[1], requests, sizeof(requests), MSG_WAITALL) == sizeof(requests)) {
		for (int i = 0; i < BATCH; i++)
			handle(requests[i]);
		send(ends[1], "", 1, 0);
	}
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t server;
	int requests[BATCH];
	char answer;

	if (argc != 3 || socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
		return 1;
	wait_ms = (int)strtol(argv[2], NULL, 10);
	pthread_create(&server, NULL, serve, NULL);
	for (long sent = 0; sent < strtol(argv[1], NULL, 10) * ROUND; sent += BATCH) {
		for (int i = 0; i < BATCH; i++)
			requests[i] = (int)((sent + i) % ROUND);
		send(ends[0], requests, sizeof(requests), 0);
		recv(ends[0], &answer, 1, 0);
	}
	close(ends[0]);
	pthread_join(server, NULL);
	puts("served");
	return 7;
}
