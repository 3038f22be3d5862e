/*
 * The file into which dwz moves what several binaries have in common. Left to itself, libdw would
 * seek it outside the symfs, take that of any build, and wait for ever on a FIFO.
 */
#pragma once

#include "image/dwarf/dwarf_file.h"
#include "image/locate/locate.h"

/* The least that libdw accepts: one debug section, with nothing of use in it. */
struct blank_elf {
	Elf64_Ehdr header;
	Elf64_Shdr sections[3];
	char names[sizeof("\0.debug_line")];
};

struct shared_dwarf {
	struct bytes mapped;
	struct elf_file elf;
	struct dwarf_file file;
	/* Stands in for a file that is not found, as libdw only searches if it was given none. */
	struct blank_elf blank_bytes;
	struct elf_file blank_elf;
	struct dwarf_file blank;
};

/*
 * Gives `dwarf`, of which nothing may have been read yet, the shared file that it names. Without
 * that file the image gets a flaw, and the lines can still be read. It needs the image's lock.
 */
MUST_CHECK struct hwt_error *shared_dwarf_attach(struct shared_dwarf *shared, Dwarf *dwarf,
						 struct image *image,
						 const struct symbol_files *files);

/* After the end of the `dwarf` that uses it. A zeroed one can be closed too. */
void shared_dwarf_close(struct shared_dwarf *shared);
