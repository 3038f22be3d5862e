/*
 * Tells how good a copy of a binary is, as one build id can stand for a file that is stripped, cut
 * short or patched. Get the traits of two open files, and compare them with binary_is_poorer(). The
 * files are read and not mapped, so it does no harm if they are rewritten meanwhile.
 */
#pragma once

#include <stdbool.h>

#include "base/build_id.h"

struct binary_traits {
	bool is_elf;
	/* It is not cut short, and is no debug file without code. */
	bool is_whole;
	/* Its own, which it may lack. */
	struct build_id id;
	/* Greater with line tables, then with more symbols, then with a debuglink. */
	uint64_t richness;
};

struct binary_traits binary_traits_of(int fd);

/* Whether `other` has all the instructions of `binary`, at the same offsets. */
bool binary_has_code_of(int other, int binary);

/* Of two files with one build id: whether the first has lost something that the second has. */
bool binary_is_poorer(const struct binary_traits *one, const struct binary_traits *other);
