/*
 * Opens DWARF for the other modules here. dwarf_file_open() gives libdw's handle on an ELF file,
 * with its sections inflated, and shared_dwarf_attach() adds the file that dwz has split off. A
 * `struct dwarf_reader` reads the sections that we parse ourselves.
 */
#pragma once

#include <elfutils/libdw.h>

#include "base/error.h"
#include "base/reader.h"
#include "image/elf_file.h"
#include "image/locate/locate.h"

struct dwarf_file {
	Dwarf *dwarf;
	/* libelf inflates sections by changing their headers, so such a file is copied. */
	void *copy;
	struct elf_file copied_file;
};

/* `elf` must outlive it. It needs closing even if this fails. */
MUST_CHECK struct hwt_error *dwarf_file_open(struct dwarf_file *file, const struct elf_file *elf);

/* A zeroed one can be closed too. */
void dwarf_file_close(struct dwarf_file *file);

/* A reader in the byte order of its file. */
struct dwarf_reader {
	struct reader bytes;
	bool is_big_endian;
};

/* From an offset in a section such as ".debug_line". It has overrun if there is no such place. */
struct dwarf_reader dwarf_reader_at(Dwarf *dwarf, const char *section, uint64_t offset);

/* `size` is at most 8. */
static inline uint64_t dwarf_read(struct dwarf_reader *reader, size_t size)
{
	uint64_t value = read_le(&reader->bytes, size);
	return reader->is_big_endian && size ? __builtin_bswap64(value) >> (64 - 8 * size) : value;
}

/* Splits off the next `size` bytes. */
static inline struct dwarf_reader dwarf_read_part(struct dwarf_reader *reader, uint64_t size)
{
	return (struct dwarf_reader){reader_of(read_bytes(&reader->bytes, size)),
				     reader->is_big_endian};
}

/* The value of an attribute that is an offset in another section. False if there is none. */
bool dwarf_offset_of(Dwarf_Die *die, unsigned attribute, uint64_t *offset);

/* The DIE's own attribute, or NULL. To inherit one, libdw would open files that DWARF names. */
const char *dwarf_string_of(Dwarf_Die *die, unsigned attribute);

/* The same, or else that of the DIE's abstract origin or specification. */
const char *dwarf_inherited_string(Dwarf_Die *die, unsigned name);

/* The least that libdw accepts: one debug section, with nothing of use in it. */
struct blank_elf {
	Elf64_Ehdr header;
	Elf64_Shdr sections[3];
	char names[sizeof("\0.debug_line")];
};

/*
 * The file into which dwz moves what several binaries have in common. Left to itself, libdw would
 * seek it outside the symfs, take that of any build, and wait for ever on a FIFO.
 */
struct shared_dwarf {
	struct bytes mapped;
	struct elf_file elf;
	struct dwarf_file file;
	/* Stands in for a file that is not found, as libdw only searches if it was given none. */
	struct blank_elf blank_bytes;
	struct elf_file blank_elf;
	struct dwarf_file blank;
};

/* Reads which shared file `dwarf` names. False if it names none. */
bool shared_link_read(Dwarf *dwarf, struct shared_link *link);

/*
 * Gives `dwarf`, of which nothing may have been read yet, the shared file that it names. Without
 * that file the image gets a flaw, and the lines can still be read. It needs the image's lock.
 */
MUST_CHECK struct hwt_error *shared_dwarf_attach(struct shared_dwarf *shared, Dwarf *dwarf,
						 struct image *image,
						 const struct symbol_files *files);

/* After the end of the `dwarf` that uses it. A zeroed one can be closed too. */
void shared_dwarf_close(struct shared_dwarf *shared);
