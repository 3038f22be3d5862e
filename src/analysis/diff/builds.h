/*
 * What the binaries of two recordings have to do with each other: which of them are the program's
 * own, and which are one build, whatever their paths.
 */
#pragma once

#include "decode/session.h"

/* Of a comparison. They are A and B to the user. */
enum {
	SIDES = 2
};

static inline char side_letter(int side)
{
	return side ? 'B' : 'A';
}

/* Without its folder. */
const char *binary_short_name(const struct image *image);

/* An executable, as against a library, the loader, the kernel or generated code. */
bool binary_is_program(const struct image *image);

/* Equal for two copies of a build. It goes by the build id, or by the contents if there is none. */
uint64_t binary_build_key(struct image *image);

/* The binaries whose code is compared. */
struct code_choice {
	/* Paths, or names without a folder. If there are none, it is the programs. */
	const name_list *names;
	/* Without names, these count too. They hold the calls that are selected. */
	const struct image *also[SIDES];
};

bool code_choice_takes(const struct code_choice *choice, const struct image *image);

bool history_has_build(const struct history *history, struct image *image);

MUST_CHECK struct hwt_error *builds_differ(const struct image *a, const struct image *b);

/* Fails if a name is of no binary, or unless the two have the same builds of the chosen code. */
MUST_CHECK struct hwt_error *builds_check(struct session *const sessions[SIDES],
					  const struct code_choice *choice);
