/* The symbols of an ELF program or library, by file offset. */
#pragma once

#include "code/elf_file.h"
#include "code/symbol_table.h"

/*
 * `symbols` can be a separate debug file, and `loadable` then tells where things lie. False when
 * memory runs out.
 */
MUST_CHECK bool symbol_elf_load(struct symbol_table *table, const struct elf_file *symbols,
				const struct elf_file *loadable);
