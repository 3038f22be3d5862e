/* The kernel's ELF file, moved to where the kernel ran. The caller holds the kernel's lock. */
#pragma once

#include "image/image_data.h"

/* Settles the state and the code of a kernel that has no copy of its memory. */
void vmlinux_load_code(struct image *kernel);

/* False, with nothing to close, if the kernel has no such file. */
MUST_CHECK bool vmlinux_open(struct image *kernel, struct elf_file *file);

/* From the best source that there is, be it a kallsyms or the vmlinux. Loads them only once. */
void kernel_load_symbols(struct image *kernel);
