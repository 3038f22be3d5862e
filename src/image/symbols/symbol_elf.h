/*
 * Fills a symbol table from an ELF file, with the symbols that perf would take. symbol_elf_load()
 * is for a program or library: it places them by file offset, and adds names for the PLT.
 */
#pragma once

#include "image/elf_file.h"
#include "image/symbols/symbol_table.h"

/*
 * `symbols` can be a separate debug file, and `loadable` then tells where things lie. False when
 * memory runs out.
 */
MUST_CHECK bool symbol_elf_load(struct symbol_table *table, const struct elf_file *symbols,
				const struct elf_file *loadable);

/*
 * By address, for the kernel: each symbol is moved by `slide`. For a module, `sections` has the
 * address of each section, or 0 to leave its symbols out.
 */
MUST_CHECK bool symbol_elf_load_moved(struct symbol_table *table, const struct elf_file *file,
				      uint64_t slide, const uint64_t *sections);
