/*
 * The door is a socket at which an emulated process asks the recorder for descriptors. After a
 * change of user, a chroot or a new /proc, no path leads the process to the channel or to QEMU, but
 * an abstract socket's name still works. A request comes with a socket for the answer, so it cannot
 * outlast the recorder.
 *
 * The plugin has this file and door.c too.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

enum {
	DOOR_SECRET_SIZE = 16,
	/* The kernel takes at most 253 in a message. */
	MOST_DESCRIPTORS = 200,
};

/* Anybody can find the socket, but only those who share the channel have the secret. */
struct door_key {
	struct sockaddr_un address;
	socklen_t address_size;
	uint8_t secret[DOOR_SECRET_SIZE];
};

enum door_wish {
	DOOR_CHANNEL,
	DOOR_PROC,
	/* Plus the guest. */
	DOOR_EMULATOR,
};

struct door_request {
	uint8_t secret[DOOR_SECRET_SIZE];
	uint32_t wish;
};

struct descriptors {
	int fds[MOST_DESCRIPTORS];
	size_t count;
};

bool descriptors_send(int socket, const void *data, size_t size,
		      const struct descriptors *descriptors);
/* Returns the size of the data, or -1. The descriptors close on exec, and need closing anyway. */
ssize_t descriptors_receive(int socket, void *data, size_t size, struct descriptors *descriptors);
void descriptors_close(struct descriptors *descriptors);
