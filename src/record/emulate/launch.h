/* Makes the command line that runs a program under QEMU with our plugin, which has this file too.
 */
#pragma once

#include "record/emulate/door.h"
#include "record/emulate/guest.h"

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
