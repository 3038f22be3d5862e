#include "image/dwarf/dwarf_file.h"

#include <zstd.h>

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
	struct elf_section section;
	for (size_t i = 1; (section = elf_file_section_at(file, i)).handle; i++)
		if (section.header.sh_flags & SHF_COMPRESSED ||
		    !strncmp(elf_file_section_name(file, &section), ".zdebug", strlen(".zdebug")))
			return true;
	return false;
}

/* The inflated size of a needed section in zstd, and 0 for any other. */
static uint64_t size_in_zstd(const struct elf_file *elf, const struct elf_section *section)
{
	GElf_Chdr header;

	return section->header.sh_flags & SHF_COMPRESSED &&
			       is_needed(elf_file_section_name(elf, section)) &&
			       gelf_getchdr(section->handle, &header) && header.ch_type == WITH_ZSTD
		       ? header.ch_size
		       : 0;
}

/*
 * elfutils reads zstd only from 0.189 on, and only if it was built to. So such a section is
 * inflated to `offset` in the copy, whose section header is then pointed there.
 */
static struct hwt_error *inflate_zstd(struct dwarf_file *file, const struct elf_file *elf,
				      size_t index, uint64_t offset)
{
	struct elf_section packed = elf_file_section_at(elf, index);
	const Elf_Data *data = elf_getdata(packed.handle, NULL);
	size_t skipped = gelf_fsize(elf->elf, ELF_T_CHDR, 1, EV_CURRENT);
	uint64_t size = size_in_zstd(elf, &packed);
	size_t result =
		ZSTD_decompress((char *)file->copy + offset, size,
				(const char *)data->d_buf + skipped, data->d_size - skipped);

	GElf_Shdr header = packed.header;
	header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
	header.sh_offset = offset;
	header.sh_size = size;
	if (result == size && gelf_update_shdr(elf_getscn(file->copied_file.elf, index), &header))
		return NULL;
	return error_new(HWT_ERROR_FORMAT, "%s cannot be inflated (%s)",
			 elf_file_section_name(elf, &packed),
			 ZSTD_isError(result) ? ZSTD_getErrorName(result) : "its size is wrong");
}

/* With room at the end for the sections in zstd. */
static struct hwt_error *make_writable_copy(struct dwarf_file *file, const struct elf_file *elf,
					    struct bytes contents)
{
	uint64_t limit = limit_of_expansion(LIMIT_BINARY_MIB, LIMIT_BINARY_RATIO, contents.size);
	uint64_t room = 0;
	struct elf_section section;

	for (size_t i = 1; (section = elf_file_section_at(elf, i)).handle; i++)
		if (__builtin_add_overflow(room, size_in_zstd(elf, &section), &room) ||
		    room > limit)
			return error_new(
				HWT_ERROR_UNSUPPORTED,
				"it expands past the limit of %d MiB and %d times its size",
				LIMIT_BINARY_MIB, LIMIT_BINARY_RATIO);
	if (!contents.data || !(file->copy = malloc(contents.size + room)))
		return error_no_memory();

	memcpy(file->copy, contents.data, contents.size);
	return elf_file_open(&file->copied_file, (struct bytes){file->copy, contents.size + room})
		       ? NULL
		       : error_no_memory();
}

/* libdw passes over a section that it cannot inflate, as if the file had none. */
static struct hwt_error *inflate_needed_sections(struct dwarf_file *file,
						 const struct elf_file *elf)
{
	struct bytes contents = {0};
	contents.data = (const uint8_t *)elf_rawfile(elf->elf, &contents.size);

	struct hwt_error *error = make_writable_copy(file, elf, contents);
	struct elf_section section;
	for (size_t i = 1, end = contents.size;
	     !error && (section = elf_file_section_at(elf, i)).handle; i++) {
		const char *name = elf_file_section_name(elf, &section);
		uint64_t size = size_in_zstd(elf, &section);

		if (size)
			error = inflate_zstd(file, elf, i, end);
		else if (section.header.sh_flags & SHF_COMPRESSED && is_needed(name) &&
			 elf_compress(elf_getscn(file->copied_file.elf, i), 0, 0) < 0)
			error = error_new(HWT_ERROR_FORMAT, "%s cannot be inflated (%s)", name,
					  elf_errmsg(-1));
		end += size;
	}
	return error;
}

struct hwt_error *dwarf_file_open(struct dwarf_file *file, const struct elf_file *elf)
{
	*file = (struct dwarf_file){0};
	if (has_compressed_sections(elf)) {
		struct hwt_error *error = inflate_needed_sections(file, elf);
		if (error)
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
