/* The machines that QEMU emulates for us, and which of them a program is for. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "arch/instruction.h"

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

/* AArch32 also has T32. */
enum isa guest_isa(enum guest guest);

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

/* Whether an x86 instruction is a string instruction with REP. */
bool guest_repeats_string(const uint8_t *code, size_t size);
