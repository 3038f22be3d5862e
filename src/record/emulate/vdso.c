#include "record/emulate/vdso.h"

#include <gelf.h>
#include <string.h>

#include "image/elf_file.h"

struct loaded_vdso {
	uint8_t *page;
	uint64_t address;
	size_t word_size;
};

/* Nothing in these tables but an address is anywhere near the load address. */
static void restore_table(const struct loaded_vdso *vdso, uint64_t offset, uint64_t size)
{
	for (uint64_t at = offset; at - offset < size && at <= VDSO_SIZE - vdso->word_size;
	     at += vdso->word_size) {
		uint64_t original = load_le(vdso->page + at, vdso->word_size) - vdso->address;
		if (original < VDSO_SIZE)
			memcpy(vdso->page + at, &(uint64_t){htole64(original)}, vdso->word_size);
	}
}

bool vdso_restore(uint8_t page[VDSO_SIZE], uint64_t load_address)
{
	struct loaded_vdso vdso = {page, load_address, page[EI_CLASS] == ELFCLASS64 ? 8 : 4};
	uint8_t loaded[VDSO_SIZE];
	struct elf_file file = {0};
	const GElf_Ehdr *header = &file.header;
	GElf_Shdr section;

	memcpy(loaded, page, VDSO_SIZE);
	bool is_whole =
		elf_file_open(&file, (struct bytes){loaded, VDSO_SIZE}) &&
		header->e_shoff + (uint64_t)header->e_shnum * header->e_shentsize <= VDSO_SIZE;
	if (is_whole) {
		restore_table(&vdso, header->e_phoff,
			      (uint64_t)header->e_phnum * header->e_phentsize);
		restore_table(&vdso, header->e_shoff,
			      (uint64_t)header->e_shnum * header->e_shentsize);
	}
	for (Elf_Scn *each = NULL; is_whole && (each = elf_nextscn(file.elf, each));)
		if (gelf_getshdr(each, &section) &&
		    (section.sh_type == SHT_DYNSYM || section.sh_type == SHT_SYMTAB ||
		     section.sh_type == SHT_DYNAMIC))
			restore_table(&vdso, section.sh_offset, section.sh_size);
	elf_file_close(&file);
	return is_whole;
}
