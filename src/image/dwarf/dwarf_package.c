#include "image/dwarf/dwarf_package.h"

#include "image/dwarf/dwarf_reader.h"

#define INDEX_SECTION ".debug_cu_index"

/* A hash table of ids, the row of each, the section of each column, and the offsets and sizes. */
struct unit_index {
	uint64_t columns, rows, slots;
	struct dwarf_reader ids, row_numbers, sections, offsets, sizes;
};

bool is_dwarf_package(const struct elf_file *file)
{
	return elf_file_section(file, INDEX_SECTION).handle;
}

static struct unit_index read_index(const struct elf_file *file)
{
	const Elf_Data *data = elf_getdata(elf_file_section(file, INDEX_SECTION).handle, NULL);
	struct unit_index index = {0};
	if (!data || !data->d_buf)
		return index;

	struct dwarf_reader reader = {reader_of((struct bytes){data->d_buf, data->d_size}),
				      file->header.e_ident[EI_DATA] == ELFDATA2MSB};
	/* The versions differ only in the numbers of sections that we do not read. */
	dwarf_read(&reader, 4);
	index.columns = dwarf_read(&reader, 4);
	index.rows = dwarf_read(&reader, 4);
	index.slots = dwarf_read(&reader, 4);
	index.ids = dwarf_read_part(&reader, 8 * index.slots);
	index.row_numbers = dwarf_read_part(&reader, 4 * index.slots);
	index.sections = dwarf_read_part(&reader, 4 * index.columns);
	index.offsets = dwarf_read_part(&reader, 4 * index.columns * index.rows);
	index.sizes = dwarf_read_part(&reader, 4 * index.columns * index.rows);
	return reader.bytes.overrun ? (struct unit_index){0} : index;
}

static uint64_t item_of(struct dwarf_reader table, uint64_t position, size_t size)
{
	read_bytes(&table.bytes, position * size);
	return dwarf_read(&table, size);
}

/* Rows count from 1, and 0 is for none. */
static uint64_t find_row(const struct unit_index *index, uint64_t id)
{
	uint64_t mask = index->slots - 1, step = (id >> 32 & mask) | 1;

	for (uint64_t tries = 0; tries < index->slots; tries++) {
		uint64_t slot = (id + tries * step) & mask;
		uint64_t row = item_of(index->row_numbers, slot, 4);
		if (!row || item_of(index->ids, slot, 8) == id)
			return row;
	}
	return 0;
}

static void narrow_section(const struct elf_file *file, const char *name, uint64_t offset,
			   uint64_t size)
{
	struct elf_section section = elf_file_section(file, name);

	section.header.sh_offset += offset;
	section.header.sh_size = size;
	if (section.handle)
		gelf_update_shdr(section.handle, &section.header);
}

bool dwarf_package_narrow(const struct elf_file *file, uint64_t unit_id)
{
	/* By their DW_SECT_* numbers. */
	static const char *const names[] = {
		[1] = ".debug_info.dwo",
		[3] = ".debug_abbrev.dwo",
		[6] = ".debug_str_offsets.dwo",
		[8] = ".debug_rnglists.dwo",
	};
	struct unit_index index = read_index(file);
	uint64_t row = find_row(&index, unit_id);

	for (uint64_t column = 0; row && column < index.columns; column++) {
		uint64_t section = item_of(index.sections, column, 4);
		uint64_t cell = (row - 1) * index.columns + column;
		if (section < ARRAY_SIZE(names) && names[section])
			narrow_section(file, names[section], item_of(index.offsets, cell, 4),
				       item_of(index.sizes, cell, 4));
	}
	/* With an index, an old libdw finds no units, and a new one applies it a second time. */
	struct elf_section section = elf_file_section(file, INDEX_SECTION);
	section.header.sh_name = 0;
	return row && gelf_update_shdr(section.handle, &section.header);
}
