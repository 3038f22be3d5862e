/* The binaries that a recording names, with their build ids, and perf's cache of copies of them. */
#pragma once

#include "base/arena.h"
#include "base/build_id.h"
#include "base/reader.h"
#include "base/table.h"
#include "base/text.h"
#include "base/vector.h"
#include "writer/file_doubts.h"

struct named_binary {
	const char *path;
	struct build_id id;
	bool kernel;
	/* Another binary can have its path, so only MMAP2 records give its id. */
	bool is_namesake;
	/* Held for the cache, as the file can be deleted or go with its container. */
	struct bytes contents;
};

/* A zeroed one is empty. */
struct binary_list {
	/* Those that have an id. */
	VECTOR(struct named_binary) all;
	/* The id of each file that has been looked at, by its path's hash and its identity. */
	struct table seen;
	struct arena paths;
	struct file_doubts doubts;
};

/* These three return false when memory runs out. */
MUST_CHECK bool binary_list_add(struct binary_list *list, struct named_binary binary);

/* Keeps a copy of the ELF file, unless the list has a vDSO of its class. */
MUST_CHECK bool binary_list_add_vdso(struct binary_list *list, struct bytes contents);

/*
 * Takes an MMAP or MMAP2 record. A `native` process has this kernel's vDSO. Sets `own_id` only if
 * the file is a namesake.
 */
MUST_CHECK bool binary_list_note_mapping(struct binary_list *list, struct bytes record, bool native,
					 struct build_id *own_id);

/* Puts an id, unless it is empty, in the place of an MMAP2 record's device and inode. */
void binary_stamp_mapping(uint8_t *record, const struct build_id *id);

/* As an entry of the build-id section, which is also a BUILD_ID record. */
void binary_put_entry(struct text *out, const struct named_binary *binary);

/* A copy that cannot be made is left out: the recording does not depend on it. */
void binary_list_cache(const struct binary_list *list, const char *directory);

void binary_list_free(struct binary_list *list);
