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

struct hwt_error *dwarf_file_open(struct dwarf_file *file, const struct elf_file *elf)
{
	*file = (struct dwarf_file){0};
	if (has_compressed_sections(elf)) {
		if (!make_writable_copy(file, elf))
			return error_no_memory();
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
