/*
 * The functions of a binary and their inlined copies, from its debug information. After
 * scopes_load(), scopes_at() gives the innermost one at a file offset, and `parent` leads outward.
 */
#pragma once

#include "image/binary_file.h"
#include "image/dwarf/lines.h"

struct scope {
	/* As the linker has it, if there is such a name. */
	const char *name;
	/* There is none, so other functions can have the same. */
	bool has_plain_name;
	struct source_line declared;
	/* For an inlined copy: the call that it stands for, and the scope of that. */
	struct source_line called;
	uint32_t parent;
	/* The offset in the file of its first instruction. */
	uint64_t entry;
};

/* Its names live as long as the `struct lines` that it came from. */
struct scopes {
	/* The first stands for no function. A parent comes before its children. */
	VECTOR(struct scope) all;
	/* The innermost scope of each byte of the file. Only the pages of code are ever touched. */
	uint32_t *owners;
	size_t size;
};

/* For a binary with a line table. False when memory runs out. It needs freeing even then. */
MUST_CHECK bool scopes_load(struct scopes *scopes, const struct binary_file *binary,
			    struct lines *lines);

static inline uint32_t scopes_at(const struct scopes *scopes, uint64_t offset)
{
	return offset < scopes->size ? scopes->owners[offset] : 0;
}

/* The outermost scope there. */
static inline uint32_t scopes_function_at(const struct scopes *scopes, uint64_t offset)
{
	uint32_t at = scopes_at(scopes, offset);
	while (scopes->all.items[at].parent)
		at = scopes->all.items[at].parent;
	return at;
}

void scopes_free(struct scopes *scopes);
