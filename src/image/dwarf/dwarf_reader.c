#include "image/dwarf/dwarf_reader.h"

#include <dwarf.h>
#include <stdio.h>

#include "image/elf_file.h"

static bool is_big_endian(Dwarf *dwarf)
{
	return elf_getident(dwarf_getelf(dwarf), NULL)[EI_DATA] == ELFDATA2MSB;
}

/* libdw has inflated each section, but those in GNU's old format are still called .zdebug. */
static struct bytes contents_of(Dwarf *dwarf, const char *name)
{
	struct elf_file file = {.elf = dwarf_getelf(dwarf)};
	struct elf_section section = elf_file_section(&file, name);

	if (!section.handle) {
		char old_name[32];
		snprintf(old_name, sizeof(old_name), ".z%s", name + 1);
		section = elf_file_section(&file, old_name);
	}
	const Elf_Data *data = section.handle ? elf_getdata(section.handle, NULL) : NULL;
	return data && data->d_buf ? (struct bytes){data->d_buf, data->d_size} : (struct bytes){0};
}

struct dwarf_reader dwarf_reader_at(Dwarf *dwarf, const char *section, uint64_t offset)
{
	struct dwarf_reader reader = {reader_of(contents_of(dwarf, section)), is_big_endian(dwarf)};

	read_bytes(&reader.bytes, offset);
	return reader;
}

/* Not by dwarf_formudata(), which fails if the section is in another file than the attribute. */
bool dwarf_offset_of(Dwarf_Die *die, unsigned attribute, uint64_t *offset)
{
	Dwarf_Attribute found;
	Dwarf_Die unit;
	uint8_t size;

	if (!dwarf_attr(die, attribute, &found) || !dwarf_diecu(die, &unit, NULL, &size))
		return false;
	if (found.form != DW_FORM_sec_offset)
		return !dwarf_formudata(&found, offset);

	/* A form that libdw can read has the same size, and so checks the bounds. */
	found.form = size == 8 ? DW_FORM_data8 : DW_FORM_data4;
	found.code = DW_AT_const_value;
	return !dwarf_formudata(&found, offset);
}

const char *dwarf_string_of(Dwarf_Die *die, unsigned attribute)
{
	Dwarf_Attribute found;
	return dwarf_formstring(dwarf_attr(die, attribute, &found));
}
