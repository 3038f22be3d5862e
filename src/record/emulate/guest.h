/* The machines that QEMU emulates for us, and the command line that runs a program on one. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The plugin has this file and guest.c too, so they use nothing but the C library. */

enum guest {
	GUEST_X86_64,
	GUEST_I386,
	GUEST_AARCH64,
	GUEST_ARM,
	GUESTS,
};

/* As in QEMU's file names. */
const char *guest_name(enum guest guest);

/* As in an ELF header. */
uint16_t guest_machine(enum guest guest);

static inline bool guest_is_wide(enum guest guest)
{
	return guest == GUEST_X86_64 || guest == GUEST_AARCH64;
}

static inline bool guest_is_arm(enum guest guest)
{
	return guest >= GUEST_AARCH64;
}

enum program_status {
	PROGRAM_FOUND,
	/* errno says why. */
	PROGRAM_UNREADABLE,
	/* Neither ELF nor a script. */
	PROGRAM_NOT_EXECUTABLE,
	PROGRAM_OF_OTHER_MACHINE,
};

enum {
	PROGRAM_MAX_INTERPRETERS = 4,
	PROGRAM_MAX_LINE = 256
};

/* What execve() would run for a path. It points into itself. */
struct program {
	enum guest guest;
	const char *path, *elf;
	/* For a script, the words that the `#!` lines put before it, last word first. */
	const char *words[2 * PROGRAM_MAX_INTERPRETERS];
	size_t word_count;
	char lines[PROGRAM_MAX_INTERPRETERS][PROGRAM_MAX_LINE];
	/* Where a cross compiler keeps the program's loader, if this machine lacks it, or "". */
	char sysroot[PROGRAM_MAX_LINE];
};

enum program_status program_identify(const char *path, struct program *program);

/* A QEMU, and the build of our plugin that it loads. Both are empty if there is none. */
struct emulator {
	char qemu[PATH_MAX], plugin[PATH_MAX];
};

/* Where the parts of emulation are. */
struct launch_paths {
	struct emulator emulators[GUESTS];
	char channel[64];
};

/* For execve(). `argv[0]` is QEMU's path. */
struct launch {
	char **argv, **envp;
	char *plugin_option;
};

/*
 * The new plugin sets `signal_mask`, unless that is NULL. False when memory runs out. The launch
 * needs freeing either way, and borrows from the arguments.
 */
bool launch_prepare(struct launch *launch, const struct launch_paths *paths,
		    const struct program *program, char *const *argv, char *const *envp,
		    const uint64_t *signal_mask);

void launch_free(struct launch *launch);
