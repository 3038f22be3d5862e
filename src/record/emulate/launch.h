/*
 * Makes the command line that runs a program under QEMU with our plugin: fill in a request, call
 * launch_prepare(), and pass the result to execve(). The recorder does that for the command, and
 * the plugin, which is built with launch.c too, for each program that the command executes.
 */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "record/emulate/guest.h"

enum {
	/* The kernel takes at most 253 in a message. */
	MOST_DESCRIPTORS = 200,
	EMULATOR_FILES_SIZE = 16 << 10,
};

/* Where no path leads to QEMU, descriptors of its files are passed over a socket. */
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

/* A QEMU, and the build of our plugin that it loads. All is empty if there is none. */
struct emulator {
	char qemu[PATH_MAX], plugin[PATH_MAX];
	/* The paths of its loader, program and libraries. Each ends in NUL, and the last in two. */
	char files[EMULATOR_FILES_SIZE];
};

struct emulators {
	struct emulator of[GUESTS];
};

struct launch_request {
	const struct emulator *emulator;
	const struct program *program;
	char *const *argv, *const *envp;
	/* The signal mask that the new plugin is to set, or NULL. */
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
