/*
 * A program or library as a whole ELF file, for exports that describe one binary. Open it by its
 * path, or borrow the file of a recording's image, and close it afterwards.
 */
#pragma once

#include "image/elf_file.h"
#include "image/image_set.h"

struct binary_file {
	/* The caller's string. */
	const char *path;
	struct bytes bytes;
	bool is_borrowed;
	struct elf_file elf;
	struct build_id build_id;
	/* For its symbols and its debug information, which can be in another file. */
	struct image *image;
	struct image_set images;
};

/* It needs closing even if this fails. A zeroed one can be closed too. */
MUST_CHECK struct hwt_error *binary_file_open(struct binary_file *binary, const char *path);

/* Has an opened file's debug file sought in that search's build-id cache, which outlives it. */
void binary_file_use_cache(struct binary_file *binary, const struct image_search *search);

/* Opens a recording's program or library that has been found, with its debug file. */
MUST_CHECK struct hwt_error *binary_file_borrow(struct binary_file *binary, struct image *image);

void binary_file_close(struct binary_file *binary);

/* The address that the linker gave to an offset. False if no segment holds it. */
bool binary_file_address_of(const struct binary_file *binary, uint64_t offset, uint64_t *address);

/* The address of the first segment that has all of these PF_* flags, or 0. */
uint64_t binary_file_first_segment(const struct binary_file *binary, uint32_t flags);
