/*
 * Finds which of the code that DWARF describes is in the binary. Call live_code_find() once for a
 * file, and trust only the ranges that it lists.
 *
 * A linker that drops a section keeps its debug information, and gives it the address 0, 1 or -1,
 * to which gold adds the offset in the section. Those can be the addresses of other code: a PIE's
 * begins at 4 KiB, and firmware's at 0. There the symbol table decides, as it has only what was
 * kept.
 */
#pragma once

#include <elfutils/libdw.h>

#include "image/elf_file.h"

struct live_unit {
	Dwarf_Die die;
	/* In order. */
	spans_t code;
	/* No dropped code of this unit seems to lie at this address or above. */
	uint64_t dropped_end;
	/* If its code begins at 0: the line that declares the function there, or 0. */
	uint32_t line_at_zero;
};

struct live_span {
	struct span span;
	struct live_unit *unit;
};

struct code_symbol {
	struct span span;
	const char *name;
};

struct live_code {
	/* The units that have code. */
	VECTOR(struct live_unit) units;
	/* The others are in order. */
	VECTOR(struct live_span) spans;
	spans_t sections;
	VECTOR(struct code_symbol) symbols;
};

/* `file` holds the DWARF. False when memory runs out, and it needs freeing even then. */
MUST_CHECK bool live_code_find(struct live_code *live, const struct elf_file *file, Dwarf *dwarf);

/* For a subprogram of the unit, with the first range of its code. */
bool live_code_has_function(const struct live_code *live, const struct live_unit *unit,
			    Dwarf_Die *function, struct span code);

void live_code_free(struct live_code *live);
