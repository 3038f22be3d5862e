#include "image/dwarf/dwarf_file.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <stdio.h>
#include <zstd.h>

#include "base/file.h"
#include "base/limits.h"

enum {
	/* ELFCOMPRESS_ZSTD, which older headers lack. */
	WITH_ZSTD = 2
};

/* The sections that we read, with or without the suffix .dwo. */
static bool is_needed(const char *name)
{
	static const char *const names[] = {
		".debug_info",	   ".debug_abbrev", ".debug_line",
		".debug_line_str", ".debug_str",    ".debug_str_offsets",
		".debug_addr",	   ".debug_ranges", ".debug_rnglists",
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		size_t length = strlen(names[i]);
		if (!strncmp(name, names[i], length) &&
		    (!name[length] || !strcmp(name + length, ".dwo")))
			return true;
	}
	return false;
}

static bool has_compressed_sections(const struct elf_file *file)
{
	elf_file_for_each_section(section, file)
		if (section.header.sh_flags & SHF_COMPRESSED ||
		    !strncmp(elf_file_section_name(file, &section), ".zdebug", strlen(".zdebug")))
			return true;
	return false;
}

static bool is_in_zstd(const struct elf_section *section, GElf_Chdr *header)
{
	return section->header.sh_flags & SHF_COMPRESSED && gelf_getchdr(section->handle, header) &&
	       header->ch_type == WITH_ZSTD;
}

/* The inflated size of a needed section in zstd, and 0 for any other. */
static uint64_t size_in_zstd(const struct elf_file *elf, const struct elf_section *section)
{
	GElf_Chdr header;

	return is_needed(elf_file_section_name(elf, section)) && is_in_zstd(section, &header)
		       ? header.ch_size
		       : 0;
}

static struct hwt_error *inflate_zstd(const struct elf_file *elf, const struct elf_section *section,
				      void *to, uint64_t size)
{
	const Elf_Data *data = elf_getdata(section->handle, NULL);
	size_t skipped = gelf_fsize(elf->elf, ELF_T_CHDR, 1, EV_CURRENT);
	size_t result = ZSTD_decompress(to, size, (const char *)data->d_buf + skipped,
					data->d_size - skipped);

	if (result == size)
		return NULL;
	return error_new(HWT_ERROR_FORMAT, "%s cannot be inflated (%s)",
			 elf_file_section_name(elf, section),
			 ZSTD_isError(result) ? ZSTD_getErrorName(result) : "its size is wrong");
}

/*
 * elfutils reads zstd only from 0.189 on, only if it was built to, and then to any size. So it is
 * shown none: the needed sections are inflated from `end` on in the copy, and the others emptied.
 */
static struct hwt_error *replace_zstd(const struct elf_file *elf, char *copy, uint64_t end)
{
	elf_file_for_each_section(section, elf) {
		GElf_Chdr header;
		if (!is_in_zstd(&section, &header))
			continue;

		uint64_t size = size_in_zstd(elf, &section);
		struct hwt_error *error =
			size ? inflate_zstd(elf, &section, copy + end, size) : NULL;
		if (error)
			return error;
		section.header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
		section.header.sh_offset = end;
		section.header.sh_size = size;
		elf_file_write_section_header(elf, &section, copy);
		end += size;
	}
	return NULL;
}

/* The copy is writable, and has no section in zstd. */
static struct hwt_error *open_copy(struct dwarf_file *file, const struct elf_file *elf)
{
	struct bytes contents = {0};
	contents.data = (const uint8_t *)elf_rawfile(elf->elf, &contents.size);
	uint64_t limit = limit_of_expansion(LIMIT_BINARY_MIB, LIMIT_BINARY_RATIO, contents.size);
	uint64_t room = 0;

	elf_file_for_each_section(section, elf)
		if (__builtin_add_overflow(room, size_in_zstd(elf, &section), &room) ||
		    room > limit)
			return error_new(
				HWT_ERROR_UNSUPPORTED,
				"it expands past the limit of %d MiB and %d times its size",
				LIMIT_BINARY_MIB, LIMIT_BINARY_RATIO);
	if (!contents.data || !(file->copy = malloc(contents.size + room)))
		return error_no_memory();

	memcpy(file->copy, contents.data, contents.size);
	struct hwt_error *error = replace_zstd(elf, file->copy, contents.size);
	if (error)
		return error;
	return elf_file_open(&file->copied_file, (struct bytes){file->copy, contents.size + room})
		       ? NULL
		       : error_no_memory();
}

/* libdw passes over a section that it cannot inflate, as if the file had none. */
static struct hwt_error *inflate_needed_sections(const struct elf_file *copy)
{
	elf_file_for_each_section(section, copy) {
		const char *name = elf_file_section_name(copy, &section);

		if (section.header.sh_flags & SHF_COMPRESSED && is_needed(name) &&
		    elf_compress(section.handle, 0, 0) < 0)
			return error_new(HWT_ERROR_FORMAT, "%s cannot be inflated (%s)", name,
					 elf_errmsg(-1));
	}
	return NULL;
}

struct hwt_error *dwarf_file_open(struct dwarf_file *file, const struct elf_file *elf)
{
	*file = (struct dwarf_file){0};
	if (has_compressed_sections(elf)) {
		struct hwt_error *error = open_copy(file, elf);
		if (error || (error = inflate_needed_sections(&file->copied_file)))
			return error;
		elf = &file->copied_file;
	}
	file->dwarf = dwarf_begin_elf(elf->elf, DWARF_C_READ, NULL);
	return file->dwarf ? NULL : error_new(HWT_ERROR_FORMAT, "%s", dwarf_errmsg(-1));
}

void dwarf_file_close(struct dwarf_file *file)
{
	dwarf_end(file->dwarf);
	elf_file_close(&file->copied_file);
	free(file->copy);
	*file = (struct dwarf_file){0};
}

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

/* dwarf_formudata() alone would fail if the section is in another file than the attribute. */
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

const char *dwarf_inherited_string(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

const char *dwarf_string_of(Dwarf_Die *die, unsigned attribute)
{
	Dwarf_Attribute found;
	return dwarf_formstring(dwarf_attr(die, attribute, &found));
}

static struct blank_elf blank_elf(void)
{
	enum {
		ORDER = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? ELFDATA2LSB : ELFDATA2MSB
	};
	struct blank_elf elf = {
		.header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ORDER,
				       EV_CURRENT},
			   .e_version = EV_CURRENT,
			   .e_shoff = offsetof(struct blank_elf, sections),
			   .e_shentsize = sizeof(Elf64_Shdr),
			   .e_shnum = ARRAY_SIZE(elf.sections),
			   .e_shstrndx = 1},
		.names = "\0.debug_line",
	};
	size_t names = offsetof(struct blank_elf, names);

	elf.sections[1] = (Elf64_Shdr){
		.sh_type = SHT_STRTAB, .sh_offset = names, .sh_size = sizeof(elf.names)};
	elf.sections[2] = (Elf64_Shdr){
		.sh_name = 1, .sh_type = SHT_PROGBITS, .sh_offset = names, .sh_size = 1};
	return elf;
}

static struct hwt_error *open_blank(struct shared_dwarf *shared)
{
	shared->blank_bytes = blank_elf();
	struct bytes bytes = {(const uint8_t *)&shared->blank_bytes, sizeof(shared->blank_bytes)};

	if (!elf_file_open(&shared->blank_elf, bytes))
		return error_no_memory();
	return dwarf_file_open(&shared->blank, &shared->blank_elf);
}

bool shared_link_read(Dwarf *dwarf, struct shared_link *link)
{
	const void *id;
	ssize_t size = dwelf_dwarf_gnu_debugaltlink(dwarf, &link->path, &id);
	if (size <= 0)
		return false;

	link->build_id.size = (uint8_t)MIN(size, BUILD_ID_MAX_SIZE);
	memcpy(link->build_id.bytes, id, link->build_id.size);
	return true;
}

static struct hwt_error *open_linked(struct shared_dwarf *shared, const struct image *image,
				     const struct symbol_files *files,
				     const struct shared_link *link)
{
	struct hwt_error *error = locate_shared_file(image, files, link, &shared->mapped);
	if (error)
		return error;
	if (!elf_file_open(&shared->elf, shared->mapped))
		return error_new(HWT_ERROR_FORMAT, "%s: not an ELF file", link->path);
	return error_wrap(dwarf_file_open(&shared->file, &shared->elf), "%s", link->path);
}

struct hwt_error *shared_dwarf_attach(struct shared_dwarf *shared, Dwarf *dwarf,
				      struct image *image, const struct symbol_files *files)
{
	struct shared_link link = {0};
	if (!shared_link_read(dwarf, &link))
		return NULL;
	struct hwt_error *error = open_blank(shared);
	if (error)
		return error;

	struct hwt_error *flaw = open_linked(shared, image, files, &link);
	dwarf_setalt(dwarf, flaw ? shared->blank.dwarf : shared->file.dwarf);
	/* A link of the shared file's own is not followed. */
	if (!flaw)
		dwarf_setalt(shared->file.dwarf, shared->blank.dwarf);
	image_note_flaw(image,
			error_wrap(flaw,
				   "the debug information of %s lacks the names and directories "
				   "in its shared file",
				   image->name));
	return NULL;
}

void shared_dwarf_close(struct shared_dwarf *shared)
{
	dwarf_file_close(&shared->file);
	elf_file_close(&shared->elf);
	file_unmap(&shared->mapped);
	dwarf_file_close(&shared->blank);
	elf_file_close(&shared->blank_elf);
}
