/*
 * Reads the DIEs of one unit alike whether they are in the binary or in a .dwo file. Open a reader,
 * walk from unit_reader_root() with libdw, and ask here for lines, ranges and entries.
 */
#pragma once

#include "image/dwarf/lines.h"
#include "image/dwarf/live_code.h"

/* Set the first three members. It needs no freeing. */
struct unit_reader {
	struct lines *lines;
	struct image *image;
	struct live_unit *unit;
	/* NULL unless the unit's DIEs are in a .dwo file. */
	struct split_unit *split;
};

enum {
	/* Bounds each walk's recursion, whatever the file says. */
	MAX_DIE_DEPTH = 256
};

/* Fails if the DIEs are in a .dwo file that cannot be used. */
MUST_CHECK struct hwt_error *unit_reader_open(struct unit_reader *reader);

Dwarf_Die *unit_reader_root(const struct unit_reader *reader);

/* From the two attributes of these names, which can be inherited. */
struct source_line unit_reader_line(const struct unit_reader *reader, Dwarf_Die *die,
				    unsigned file_name, unsigned line_name);

/* Sets `code` to the DIE's ranges, without the empty ones. False when memory runs out. */
MUST_CHECK bool unit_reader_code(const struct unit_reader *reader, Dwarf_Die *die, spans_t *code);

/* The value of an attribute that is an address. False if there is none. */
bool unit_reader_address(const struct unit_reader *reader, Dwarf_Die *die, unsigned name,
			 uint64_t *address);
