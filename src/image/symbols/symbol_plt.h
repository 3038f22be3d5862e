/* Symbols for the entries of procedure linkage tables, which no symbol table lists. */
#pragma once

#include "image/elf_file.h"
#include "image/symbols/symbol_table.h"

/* The table holds the file's own symbols already. False when memory runs out. */
MUST_CHECK bool symbol_plt_add(struct symbol_table *table, const struct elf_file *file);
