#include "image/dwarf/split_unit.h"

#include <dwarf.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "image/elf_file.h"

/* A .dwp file, in which the sections of many .dwo files lie end to end. */

#define INDEX_SECTION ".debug_cu_index"

/* A hash table of ids, the row of each, the section of each column, and the offsets and sizes. */
struct unit_index {
	uint64_t columns, rows, slots;
	struct dwarf_reader ids, row_numbers, sections, offsets, sizes;
};

static bool is_dwarf_package(const struct elf_file *file)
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

/*
 * Points the section headers in the file's `contents` at one unit's parts, so that they open as
 * that unit's .dwo. False if the unit is not in it.
 */
static bool dwarf_package_narrow(const struct elf_file *file, void *contents, uint64_t unit_id)
{
	/* By their DW_SECT_* numbers. All are looked up before the first header changes. */
	struct elf_section parts[] = {
		[1] = elf_file_section(file, ".debug_info.dwo"),
		[3] = elf_file_section(file, ".debug_abbrev.dwo"),
		[6] = elf_file_section(file, ".debug_str_offsets.dwo"),
		[8] = elf_file_section(file, ".debug_rnglists.dwo"),
	};
	/*
	 * With an index, an old libdw finds no units, and a new one applies it a second time. Type
	 * units cannot be read with this unit's abbreviations.
	 */
	struct elf_section hidden[] = {
		elf_file_section(file, INDEX_SECTION),
		elf_file_section(file, ".debug_tu_index"),
		elf_file_section(file, ".debug_types.dwo"),
	};
	struct unit_index index = read_index(file);
	uint64_t row = find_row(&index, unit_id);

	for (uint64_t column = 0; row && column < index.columns; column++) {
		uint64_t number = item_of(index.sections, column, 4);
		uint64_t cell = (row - 1) * index.columns + column;
		if (number >= ARRAY_SIZE(parts))
			continue;
		parts[number].header.sh_offset += item_of(index.offsets, cell, 4);
		parts[number].header.sh_size = item_of(index.sizes, cell, 4);
		elf_file_write_section_header(file, &parts[number], contents);
	}
	for (size_t i = 0; i < ARRAY_SIZE(hidden); i++) {
		hidden[i].header.sh_name = 0;
		elf_file_write_section_header(file, &hidden[i], contents);
	}
	return row;
}

/* What ties a skeleton to its split unit. */
static uint64_t id_of(Dwarf_Die *unit)
{
	uint64_t id = 0;
	dwarf_cu_info(unit->cu, NULL, NULL, NULL, NULL, &id, NULL, NULL);
	return id;
}

/* The mapping is private, so only the page with the section headers is copied. */
static struct hwt_error *narrow_package(struct split_unit *split, const char *path, uint64_t id)
{
	void *contents = (void *)split->mapped.data;

	if (mprotect(contents, split->mapped.size, PROT_READ | PROT_WRITE) < 0)
		return error_os("%s", path);
	bool has_unit = dwarf_package_narrow(&split->elf, contents, id);
	elf_file_close(&split->elf);
	return has_unit && elf_file_open(&split->elf, split->mapped)
		       ? NULL
		       : error_new(HWT_ERROR_FORMAT, "%s does not have it", path);
}

static struct hwt_error *find_unit(struct split_unit *split, const char *path, uint64_t id)
{
	split->path = strdup(path);
	struct hwt_error *error = split->path ? file_map(path, &split->mapped) : error_no_memory();
	if (error)
		return error;
	if (!elf_file_open(&split->elf, split->mapped))
		return error_new(HWT_ERROR_FORMAT, "%s: not an ELF file", path);
	if (is_dwarf_package(&split->elf) && (error = narrow_package(split, path, id)))
		return error;
	if ((error = dwarf_file_open(&split->file, &split->elf)))
		return error_wrap(error, "%s", path);

	uint8_t type;
	for (Dwarf_CU *at = NULL;
	     !dwarf_get_units(split->file.dwarf, at, &at, NULL, &type, &split->die, NULL);)
		if (type == DW_UT_split_compile && id_of(&split->die) == id)
			return NULL;
	return error_new(HWT_ERROR_FORMAT, "%s is of another build", path);
}

static void find_addresses(struct split_unit *split, Dwarf_Die *skeleton)
{
	Dwarf *binary = dwarf_cu_getdwarf(skeleton->cu);
	uint64_t addresses = 0, ranges = 0;

	dwarf_cu_info(split->die.cu, &split->version, NULL, NULL, NULL, NULL, &split->address_size,
		      &split->offset_size);
	dwarf_lowpc(skeleton, &split->base_address);
	if (!dwarf_offset_of(skeleton, DW_AT_addr_base, &addresses))
		dwarf_offset_of(skeleton, DW_AT_GNU_addr_base, &addresses);
	dwarf_offset_of(skeleton, DW_AT_GNU_ranges_base, &ranges);
	split->addresses = dwarf_reader_at(binary, ".debug_addr", addresses);
	split->ranges = split->version >= 5
				? dwarf_reader_at(split->file.dwarf, ".debug_rnglists.dwo", 0)
				: dwarf_reader_at(binary, ".debug_ranges", ranges);
}

struct hwt_error *split_unit_open(struct split_unit *split, Dwarf_Die *skeleton,
				  const struct image *image, const struct symbol_files *files)
{
	const char *name = dwarf_string_of(skeleton, DW_AT_dwo_name);
	name = name ? name : dwarf_string_of(skeleton, DW_AT_GNU_dwo_name);
	name = name ? name : "a .dwo file";

	struct candidates list = {0};
	locate_split_units(&list, image, files, dwarf_string_of(skeleton, DW_AT_comp_dir), name);

	struct hwt_error *error = error_new(HWT_ERROR_FORMAT, "it is not found");
	*split = (struct split_unit){0};
	vector_for_each(path, &list.paths) {
		if (!error || access(*path, F_OK) != 0)
			continue;
		error_free(error);
		split_unit_close(split);
		error = find_unit(split, *path, id_of(skeleton));
	}
	candidates_free(&list);
	if (!error)
		find_addresses(split, skeleton);
	return error_wrap(error, "%s", name);
}

static uint64_t address_at(const struct split_unit *split, uint64_t index)
{
	struct dwarf_reader reader = split->addresses;

	read_bytes(&reader.bytes, index * split->address_size);
	return dwarf_read(&reader, split->address_size);
}

bool split_unit_address(const struct split_unit *split, Dwarf_Die *die, unsigned attribute,
			uint64_t *address)
{
	Dwarf_Attribute found;
	Dwarf_Word index;

	if (!dwarf_attr(die, attribute, &found) ||
	    !(found.form == DW_FORM_addrx || found.form == DW_FORM_GNU_addr_index ||
	      (found.form >= DW_FORM_addrx1 && found.form <= DW_FORM_addrx4)) ||
	    dwarf_formudata(&found, &index))
		return false;
	*address = address_at(split, index);
	return true;
}

/* DWARF 4 has pairs of addresses. One that begins with all ones sets the base. */
static bool add_pairs(const struct split_unit *split, struct dwarf_reader list, spans_t *code)
{
	for (uint64_t base = split->base_address;;) {
		uint64_t start = dwarf_read(&list, split->address_size);
		uint64_t end = dwarf_read(&list, split->address_size);

		if (!start && !end)
			return true;
		if (start == (split->address_size == 8 ? UINT64_MAX : UINT32_MAX))
			base = end;
		else if (!vector_push(code, (struct span){base + start, base + end}))
			return false;
	}
}

/* A .dwo file is not relocated, so its lists have indices and offsets, and never an address. */
static bool add_entries(const struct split_unit *split, struct reader list, spans_t *code)
{
	for (uint64_t base = split->base_address;;) {
		uint8_t kind = read_u8(&list);
		if (kind == DW_RLE_end_of_list || kind > DW_RLE_offset_pair)
			return true;

		uint64_t first = read_uleb(&list);
		if (kind == DW_RLE_base_addressx) {
			base = address_at(split, first);
			continue;
		}
		uint64_t second = read_uleb(&list);
		struct span span = {base + first, base + second};
		if (kind != DW_RLE_offset_pair) {
			span.start = address_at(split, first);
			span.end = kind == DW_RLE_startx_endx ? address_at(split, second)
							      : span.start + second;
		}
		if (!vector_push(code, span))
			return false;
	}
}

/* DW_FORM_rnglistx is an index in a table of offsets, which follows the section's header. */
static uint64_t offset_of_list(const struct split_unit *split, uint64_t index)
{
	uint64_t header_size = split->offset_size == 8 ? 20 : 12;
	struct dwarf_reader table = split->ranges;

	read_bytes(&table.bytes, header_size + index * split->offset_size);
	return header_size + dwarf_read(&table, split->offset_size);
}

bool split_unit_ranges(const struct split_unit *split, Dwarf_Die *die, spans_t *code)
{
	Dwarf_Attribute found;
	struct span span;
	uint64_t number;

	if (split_unit_address(split, die, DW_AT_low_pc, &span.start) &&
	    !dwarf_formudata(dwarf_attr(die, DW_AT_high_pc, &found), &number)) {
		if (!split_unit_address(split, die, DW_AT_high_pc, &span.end))
			span.end = span.start + number;
		return vector_push(code, span);
	}
	if (!dwarf_attr(die, DW_AT_ranges, &found) || !dwarf_offset_of(die, DW_AT_ranges, &number))
		return true;

	struct dwarf_reader list = split->ranges;
	read_bytes(&list.bytes,
		   found.form == DW_FORM_rnglistx ? offset_of_list(split, number) : number);
	return split->version >= 5 ? add_entries(split, list.bytes, code)
				   : add_pairs(split, list, code);
}

void split_unit_close(struct split_unit *split)
{
	dwarf_file_close(&split->file);
	elf_file_close(&split->elf);
	file_unmap(&split->mapped);
	free(split->path);
	split->path = NULL;
}
