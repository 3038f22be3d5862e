#include "code/symbol_elf.h"

#include "code/symbol_plt.h"

struct loader {
	struct symbol_table *table;
	const struct elf_file *symbols, *loadable;
	/* As in symbol_elf_load_moved(). */
	bool by_address;
	uint64_t slide;
	const uint64_t *sections;
};

static bool is_wanted_kind(const GElf_Sym *symbol)
{
	if (!symbol->st_name || symbol->st_shndx == SHN_UNDEF || symbol->st_shndx >= SHN_LORESERVE)
		return false;

	int visibility = GELF_ST_VISIBILITY(symbol->st_other);
	switch (GELF_ST_TYPE(symbol->st_info)) {
	case STT_FUNC:
	case STT_GNU_IFUNC:
	case STT_OBJECT:
		return true;
	case STT_NOTYPE:
		return visibility != STV_HIDDEN && visibility != STV_INTERNAL;
	default:
		return false;
	}
}

/* Arm marks where code and data begin with $a, $t, $x and $d. */
static bool is_mapping_symbol(const struct elf_file *file, const char *name)
{
	if (file->header.e_machine != EM_ARM && file->header.e_machine != EM_AARCH64)
		return false;
	return name[0] == '$' && strspn(name + 1, "atxd") && (!name[2] || name[2] == '.');
}

/* False if the symbol is not in memory, or is a label in a section where perf takes none. */
static bool find_section(const struct loader *loader, const GElf_Sym *symbol,
			 struct elf_section *section)
{
	const struct elf_file *file = loader->symbols;
	*section = elf_file_section_at(file, symbol->st_shndx);
	if (!(section->header.sh_flags & SHF_ALLOC))
		return false;
	if (section->header.sh_type == SHT_NOBITS) {
		file = loader->loadable;
		*section = elf_file_section_at(file, symbol->st_shndx);
	}
	if (GELF_ST_TYPE(symbol->st_info) != STT_NOTYPE)
		return section->handle != NULL;
	const char *name = elf_file_section_name(file, section);
	return strstr(name, "text") || strstr(name, "data");
}

static uint64_t offset_of(const struct loader *loader, const GElf_Sym *symbol,
			  const struct elf_section *section)
{
	uint64_t address = symbol->st_value;
	/* The low bit says that the function is in Thumb. */
	if (loader->symbols->header.e_machine == EM_ARM &&
	    GELF_ST_TYPE(symbol->st_info) == STT_FUNC)
		address &= ~UINT64_C(1);

	if (loader->by_address)
		return address +
		       (loader->sections ? loader->sections[symbol->st_shndx] : loader->slide);

	uint64_t offset;
	if (elf_file_offset_of(loader->loadable, address, &offset))
		return offset;
	return address - section->header.sh_addr + section->header.sh_offset;
}

static bool add_symbol(const struct loader *loader, const GElf_Sym *symbol, const char *name)
{
	struct elf_section section;
	if (!name || !is_wanted_kind(symbol) || is_mapping_symbol(loader->symbols, name) ||
	    !find_section(loader, symbol, &section))
		return true;

	if (loader->sections && !loader->sections[symbol->st_shndx])
		return true;

	uint64_t start = offset_of(loader, symbol, &section);
	struct symbol_entry entry = {
		.start = start,
		.end = start + symbol->st_size,
		.name = name,
		.binding = GELF_ST_BIND(symbol->st_info),
		.ifunc = GELF_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC,
		.is_label = !symbol->st_size && strncmp(name, ".L", 2) == 0,
		.needs_demangling = true,
	};
	return symbol_table_add(loader->table, entry) != NULL;
}

static bool load_section(const struct loader *loader, const char *name, GElf_Word type)
{
	struct elf_section section = elf_file_section(loader->symbols, name);
	if (section.header.sh_type != type)
		return true;

	Elf *elf = loader->symbols->elf;
	Elf_Data *data = elf_getdata(section.handle, NULL);
	GElf_Sym symbol;
	for (int i = 0; gelf_getsym(data, i, &symbol); i++)
		if (!add_symbol(loader, &symbol,
				elf_strptr(elf, section.header.sh_link, symbol.st_name)))
			return false;
	symbol_table_settle(loader->table);
	return true;
}

bool symbol_elf_load(struct symbol_table *table, const struct elf_file *symbols,
		     const struct elf_file *loadable)
{
	struct loader loader = {.table = table, .symbols = symbols, .loadable = loadable};
	if (!load_section(&loader, ".symtab", SHT_SYMTAB) ||
	    !load_section(&loader, ".dynsym", SHT_DYNSYM))
		return false;
	/* perf names no PLT entries in a file that defines no symbol. */
	return !table->root || symbol_plt_add(table, loadable);
}

bool symbol_elf_load_moved(struct symbol_table *table, const struct elf_file *file, uint64_t slide,
			   const uint64_t *sections)
{
	struct loader loader = {table, file, file, true, slide, sections};
	return load_section(&loader, ".symtab", SHT_SYMTAB);
}
