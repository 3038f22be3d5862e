/* What the images of the kernel and of its modules have beyond those of programs. */
#pragma once

#include "base/vector.h"
#include "image/elf_file.h"
#include "image/image.h"

/* Code as it lay in memory. `start` is an address in the kernel, and an offset in a module. */
struct code_piece {
	uint64_t start;
	struct bytes bytes;
};

/* A symbol that a module can refer to. Its strings belong to the kernel's image. */
struct kernel_name {
	const char *name;
	/* In brackets, or NULL for the kernel itself. */
	const char *module;
	uint64_t address;
	bool is_global;
};

struct kernel_image {
	/* The release that the recording names, or NULL. */
	const char *release;
	/* The symbol at which the sideband's mapping of the kernel starts, or NULL. */
	const char *start_name;
	/* A module's path on the recording machine. */
	const char *path;
	/* Whether the bytes are a copy of the kernel's memory, modules and all. */
	bool is_core;
	/* Of the kernel: whether this machine runs the same build. */
	bool is_running_build;
	/* Whether it lies in the running kernel where it was recorded. The kernel's modules count
	 * too. */
	bool runs_as_recorded;
	/* Of the kernel: whether its symbols are the running kernel's, though that has no core. */
	bool has_running_symbols;

	/* Without a core, all the code that there is. Sorted by start. */
	VECTOR(struct code_piece) pieces;

	bool vmlinux_sought, symbols_sought;
	enum image_state vmlinux_state;
	/* Empty if there is none. */
	struct bytes vmlinux;
	/* How far the kernel ran from where it was linked. */
	uint64_t slide;

	VECTOR(struct kernel_name) names;
	bool names_sorted;
};

/* The code from `position` to the end of its piece. Can be empty. */
struct bytes kernel_image_code(const struct kernel_image *image, uint64_t position);

/* False when memory runs out. An empty piece is left out. */
MUST_CHECK bool kernel_image_add_code(struct kernel_image *image, uint64_t start,
				      struct bytes bytes);

void kernel_image_sort_code(struct kernel_image *image);

/*
 * The address of a symbol of `module`, or with NULL of a global symbol of any. False if there is
 * none or more than one. The caller holds the kernel's lock, and has loaded its symbols.
 */
bool kernel_image_address_of(struct kernel_image *kernel, const char *module, const char *name,
			     uint64_t *address);

/* Empty if the section has no bytes, or claims some that the file lacks. */
struct bytes section_contents(struct bytes file, const GElf_Shdr *section);

bool section_is_code(const GElf_Shdr *section);

void kernel_image_free(struct kernel_image *image);
