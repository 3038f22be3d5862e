#include "image/dwarf/shared_dwarf.h"

#include <elfutils/libdwelf.h>

#include "base/file.h"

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

/* False if there is none. */
static bool read_link(Dwarf *dwarf, struct shared_link *link)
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
	if (!read_link(dwarf, &link))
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
