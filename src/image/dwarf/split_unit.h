/*
 * The .dwo or .dwp file in which -gsplit-dwarf leaves a unit's functions. Open it from the skeleton
 * unit, walk its `die` with libdw, and ask here for addresses and ranges, which stay in the binary.
 * libdw would seek the file only by an absolute path, outside the symfs, and wait for ever on a
 * FIFO. It cannot be handed one either.
 */
#pragma once

#include "image/dwarf/dwarf_file.h"
#include "image/elf_file.h"
#include "image/locate/locate.h"

struct split_unit {
	Dwarf_Die die;

	/* The unit's part of .debug_addr, and of the section that has its ranges. */
	struct dwarf_reader addresses, ranges;
	uint64_t base_address;
	Dwarf_Half version;
	uint8_t address_size, offset_size;

	/* Where the file was found. */
	char *path;
	struct bytes mapped;
	struct elf_file elf;
	struct dwarf_file file;
};

/* The error is a phrase about the file. It needs the image's lock, and closing even if it fails. */
MUST_CHECK struct hwt_error *split_unit_open(struct split_unit *split, Dwarf_Die *skeleton,
					     const struct image *image,
					     const struct symbol_files *files);

/* The value of an attribute that is an address. False if there is none. */
bool split_unit_address(const struct split_unit *split, Dwarf_Die *die, unsigned attribute,
			uint64_t *address);

/* Adds the ranges of a DIE's code. False when memory runs out. */
MUST_CHECK bool split_unit_ranges(const struct split_unit *split, Dwarf_Die *die, spans_t *code);

void split_unit_close(struct split_unit *split);
