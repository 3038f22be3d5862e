/*
 * Finds and loads the ELF files of the kernel and its modules. A vmlinux is moved to where the
 * kernel ran, and a module is laid out and relocated as the kernel's loader does it. load.c calls
 * these functions on an image's first use, with that image's lock held.
 */
#pragma once

#include "image/image_data.h"

/* Settles the state and the code of a kernel that has no copy of its memory. */
void vmlinux_load_code(struct image *kernel);

/* False, with nothing to close, if the kernel has no such file. */
MUST_CHECK bool vmlinux_open(struct image *kernel, struct elf_file *file);

/* From the best source that there is, be it a kallsyms or the vmlinux. Loads them only once. */
void kernel_load_symbols(struct image *kernel);

/* Settles the module's state, code and own symbols. The caller holds its lock, not the kernel's. */
void module_load(struct image *module);

/*
 * The address of a symbol of `module`, or with NULL of a global symbol of any. False if there is
 * none or more than one. The caller holds the kernel's lock, and has loaded its symbols.
 */
bool kernel_image_address_of(struct kernel_image *kernel, const char *module, const char *name,
			     uint64_t *address);
