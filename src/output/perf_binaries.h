/* The binaries that a recording names, with their build ids, and perf's cache of copies of them. */
#pragma once

#include "base/arena.h"
#include "base/build_id.h"
#include "base/reader.h"
#include "base/table.h"
#include "base/text.h"
#include "base/vector.h"

struct named_binary {
	const char *path;
	struct build_id id;
	bool kernel;
};

/* A zeroed one is empty. */
struct binary_list {
	/* Those that have an id. */
	VECTOR(struct named_binary) all;
	/* Every path that has been looked at, by its hash and length. */
	struct table seen;
	struct arena paths;
};

/* Both return false when memory runs out. */
MUST_CHECK bool binary_list_add(struct binary_list *list, struct named_binary binary);

/* Takes an MMAP or MMAP2 record. A `native` process has the same vDSO as ours. */
MUST_CHECK bool binary_list_note_mapping(struct binary_list *list, struct bytes record,
					 bool native);

/* As an entry of the build-id section, which is also a BUILD_ID record. */
void binary_put_entry(struct text *out, const struct named_binary *binary);

/* A copy that cannot be made is left out: the recording does not depend on it. */
void binary_list_cache(const struct binary_list *list, const char *directory);

void binary_list_free(struct binary_list *list);
