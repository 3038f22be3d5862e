#include "image/kernel/vmlinux.h"

#include "image/kernel/kallsyms.h"
#include "image/kernel/kernel_search.h"
#include "image/symbols/symbol_elf.h"

static bool linked_address(const struct elf_file *file, const char *name, uint64_t *address)
{
	struct elf_symbols symbols = elf_file_symbols(file);
	GElf_Sym symbol;
	const char *candidate;

	for (size_t i = 1; (candidate = elf_symbol_at(&symbols, i, &symbol)); i++) {
		if (symbol.st_shndx != SHN_UNDEF && !strcmp(candidate, name)) {
			*address = symbol.st_value;
			return true;
		}
	}
	return false;
}

/* In a stripped file, the two symbols that recorders use are known by their sections. */
static bool stripped_address(const struct elf_file *file, const char *name, uint64_t *address)
{
	struct elf_section section = elf_file_section(file, ".head.text");
	bool is_text = !strcmp(name, "_text");

	if (!is_text || !section.handle)
		section = elf_file_section(file, ".text");
	*address = section.header.sh_addr;
	return section.handle && (is_text || !strcmp(name, "_stext"));
}

/* False if the recording names a symbol that the file lacks. */
static bool find_slide(struct image *kernel, const struct elf_file *file)
{
	const char *name = kernel->kernel.start_name ? kernel->kernel.start_name : "_text";
	uint64_t ran_at = kernel->anchor_name ? kernel->anchor_address : kernel->address;
	uint64_t linked_at;

	/* A recorder that may not see the kernel's addresses leaves only the user's list. */
	if (!ran_at && kernel->search.kallsyms &&
	    !kallsyms_address(kernel->search.kallsyms, name, &ran_at))
		ran_at = 0;
	if (!ran_at)
		return true;
	if (!linked_address(file, name, &linked_at) && !stripped_address(file, name, &linked_at))
		return false;
	kernel->kernel.slide = ran_at - linked_at;
	return true;
}

static bool is_usable(struct image *kernel, const struct elf_file *file, struct bytes contents)
{
	struct elf_section text = elf_file_section(file, ".text");
	return file->segments.count && section_contents(contents, &text.header).size &&
	       find_slide(kernel, file);
}

bool vmlinux_open(struct image *kernel, struct elf_file *file)
{
	if (!kernel->kernel.vmlinux_sought) {
		kernel->kernel.vmlinux_sought = true;
		kernel->kernel.vmlinux_state =
			search_vmlinux(kernel, is_usable, &kernel->kernel.vmlinux);
	}
	return elf_file_open(file, kernel->kernel.vmlinux);
}

void vmlinux_load_code(struct image *kernel)
{
	struct kernel_image *own = &kernel->kernel;
	struct elf_file file;
	bool found = vmlinux_open(kernel, &file);

	kernel->state = own->vmlinux_state;
	if (!found)
		return;
	kernel->bytes = own->vmlinux;
	struct elf_section section;
	for (size_t i = 1; (section = elf_file_section_at(&file, i)).handle; i++)
		if (section_is_code(&section.header) &&
		    !kernel_image_add_code(own, section.header.sh_addr + own->slide,
					   section_contents(own->vmlinux, &section.header)))
			kernel->state = IMAGE_UNREADABLE;
	kernel_image_sort_code(own);
	elf_file_close(&file);
}

/* A name that cannot be stored leaves the branches to it unresolved. */
static void note_names(struct image *kernel, const struct elf_file *file)
{
	struct elf_symbols symbols = elf_file_symbols(file);
	GElf_Sym symbol;
	const char *name;

	for (size_t i = 1; (name = elf_symbol_at(&symbols, i, &symbol)); i++) {
		if (GELF_ST_BIND(symbol.st_info) == STB_LOCAL || symbol.st_shndx == SHN_UNDEF ||
		    symbol.st_shndx >= SHN_LORESERVE)
			continue;
		struct kernel_name entry = {
			.name = arena_string(&kernel->arena, name, strlen(name)),
			.address = symbol.st_value + kernel->kernel.slide,
			.is_global = true};
		if (entry.name)
			(void)vector_push(&kernel->kernel.names, entry);
	}
}

static bool load_symbols(struct image *kernel)
{
	struct elf_file file;
	if (!vmlinux_open(kernel, &file))
		return false;

	if (!symbol_elf_load_moved(&kernel->symbols, &file, kernel->kernel.slide, NULL))
		symbol_table_free(&kernel->symbols);
	if (kernel->symbols.root)
		note_names(kernel, &file);
	elf_file_close(&file);
	return kernel->symbols.root != NULL;
}

void kernel_load_symbols(struct image *kernel)
{
	if (kernel->kernel.symbols_sought)
		return;
	kernel->kernel.symbols_sought = true;
	if (!kallsyms_load_given(kernel) && !load_symbols(kernel))
		kallsyms_load(kernel);
}
