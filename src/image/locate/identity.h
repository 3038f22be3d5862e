/*
 * Tells whether a file is the binary that ran, where a build id alone cannot.
 *
 * A file that has no build id would be taken for any other of the same path: a later build, or the
 * host's in place of a container's. So the recorder gives it an id that is made from its contents.
 * Where is_stand_in_id() holds, a search compares with stand_in_id_of() each file that it finds.
 *
 * Traits tell how good a copy of a binary is, as one build id can stand for a file that is
 * stripped, cut short or patched. Get the traits of two open files, and compare them with
 * binary_is_poorer(). The files are read and not mapped, so it does no harm if they are rewritten
 * meanwhile.
 */
#pragma once

#include <stdbool.h>

#include "base/build_id.h"
#include "base/reader.h"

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

struct build_id stand_in_id_of(struct bytes contents);

/* The same, by reading. It is empty if that fails. */
struct build_id stand_in_id_of_file(int fd);

bool is_stand_in_id(const struct build_id *id);

/* The stand-in for a file that was gone before the recorder could read it. */
struct build_id unread_file_id(void);

bool is_unread_file_id(const struct build_id *id);
