#include "code/dwarf_file.h"

static bool has_compressed_sections(const struct elf_file *file)
{
	struct elf_section section;
	for (size_t i = 1; (section = elf_file_section_at(file, i)).handle; i++)
		if (section.header.sh_flags & SHF_COMPRESSED ||
		    !strncmp(elf_file_section_name(file, &section), ".zdebug", strlen(".zdebug")))
			return true;
	return false;
}

static bool make_writable_copy(struct dwarf_file *file, const struct elf_file *elf)
{
	size_t size;
	const char *contents = elf_rawfile(elf->elf, &size);
	if (!contents || !(file->copy = malloc(size)))
		return false;

	memcpy(file->copy, contents, size);
	return elf_file_open(&file->copied_file, (struct bytes){file->copy, size});
}

static struct hwt_error *inflate_section(const struct elf_file *elf, const char *name)
{
	enum {
		/* ELFCOMPRESS_ZSTD, which older headers lack. */
		WITH_ZSTD = 2
	};
	struct elf_section section = elf_file_section(elf, name);
	if (!(section.header.sh_flags & SHF_COMPRESSED) || elf_compress(section.handle, 0, 0) >= 0)
		return NULL;

	const char *cause = elf_errmsg(-1);
	GElf_Chdr header;
	if (gelf_getchdr(section.handle, &header) && header.ch_type == WITH_ZSTD)
		return error_new(HWT_ERROR_UNSUPPORTED,
				 "%s cannot be inflated (%s): it is compressed with zstd, which "
				 "needs elfutils 0.189 or later",
				 name, cause);
	return error_new(HWT_ERROR_FORMAT, "%s cannot be inflated (%s)", name, cause);
}

/* libdw passes over a section that it cannot inflate, as if the file had none. */
static struct hwt_error *inflate_needed_sections(const struct elf_file *elf)
{
	static const char *const names[] = {
		".debug_info",	   ".debug_abbrev", ".debug_line",
		".debug_line_str", ".debug_str",    ".debug_str_offsets",
		".debug_addr",	   ".debug_ranges", ".debug_rnglists",
	};
	struct hwt_error *error = NULL;

	for (size_t i = 0; !error && i < ARRAY_SIZE(names); i++)
		error = inflate_section(elf, names[i]);
	return error;
}

struct hwt_error *dwarf_file_open(struct dwarf_file *file, const struct elf_file *elf)
{
	*file = (struct dwarf_file){0};
	if (has_compressed_sections(elf)) {
		if (!make_writable_copy(file, elf))
			return error_no_memory();
		elf = &file->copied_file;
		struct hwt_error *error = inflate_needed_sections(elf);
		if (error)
			return error;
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
