/*
 * Finds the ELF files of the kernel and its modules, in the caches and where distributions put
 * them. The caller holds the image's lock, and passes a function that accepts or refuses a file.
 */
#pragma once

#include "image/image_data.h"

/* Whether a file of the right build id, if one is recorded, can be used. */
typedef bool kernel_file_check(struct image *image, const struct elf_file *file,
			       struct bytes contents);

/* Both note their attempts in the image. `contents` is mapped if the answer is IMAGE_FOUND. */
enum image_state search_vmlinux(struct image *kernel, kernel_file_check *check,
				struct bytes *contents);
enum image_state search_module(struct image *module, kernel_file_check *check,
			       struct bytes *contents);
