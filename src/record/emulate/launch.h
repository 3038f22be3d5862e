/* Makes the command line that runs a program under QEMU with our plugin, which has this file too.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "record/emulate/guest.h"

/*
 * The door is a socket at which an emulated process asks the recorder for descriptors. After a
 * change of user, a chroot or a new /proc, no path leads the process to the channel or to QEMU, but
 * an abstract socket's name still works. A request comes with a socket for the answer, so it cannot
 * outlast the recorder.
 *
 * The plugin has this file and door.c too.
 */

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

/* The order of an emulator's files. The plugin is the last of the libraries. */
enum {
	EMULATOR_LOADER,
	EMULATOR_QEMU,
	EMULATOR_LIBRARIES,
};

enum {
	EMULATOR_FILES_SIZE = 16 << 10
};

/* A QEMU, and the build of our plugin that it loads. All is empty if there is none. */
struct emulator {
	char qemu[PATH_MAX], plugin[PATH_MAX];
	/* The paths of all that a running QEMU is made of. Each ends in NUL, and the last in two.
	 */
	char files[EMULATOR_FILES_SIZE];
};

struct emulators {
	struct emulator of[GUESTS];
};

struct launch_request {
	const struct emulator *emulator;
	const struct program *program;
	char *const *argv, *const *envp;
	/* What the new plugin sets, or NULL. */
	const uint64_t *signal_mask;
	/* Descriptors that QEMU inherits. `door` is -1 if there is none. */
	int channel, door;

	/* Where no path leads to the emulator: descriptors of its files. Otherwise NULL. */
	const struct descriptors *files;
	/* If /proc has been made the current folder, the one to go back to. Otherwise -1. */
	int folder;
};

/* For execve(). `argv[0]` is the path. It borrows from the request. */
struct launch {
	char **argv, **envp;
	/* The words that it has made up, one after the other. */
	char *words;
};

/* False when memory runs out. The launch needs freeing either way. */
bool launch_prepare(struct launch *launch, const struct launch_request *request);

void launch_free(struct launch *launch);
