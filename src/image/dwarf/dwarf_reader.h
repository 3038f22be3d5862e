/* For the parts of DWARF that we read ourselves: a reader in the byte order of its file. */
#pragma once

#include <elfutils/libdw.h>

#include "base/reader.h"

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
