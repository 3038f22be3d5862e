#include "image/symbols/symbol_elf.h"

#include "image/span.h"
#include "image/symbols/symbol_plt.h"

struct loader {
	struct symbol_table *table;
	const struct elf_file *symbols, *loadable;
	/* As in symbol_elf_load_moved(). */
	bool by_address;
	uint64_t slide;
	const uint64_t *sections;
	/* The offsets of the sections that hold code, in order. */
	spans_t code;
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

static bool is_mapping_symbol(const struct arch *arch, const char *name)
{
	return arch->parse_mapping_symbol &&
	       arch->parse_mapping_symbol(name, &(enum isa){0}, &(bool){0});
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
	if (GELF_ST_TYPE(symbol->st_info) == STT_FUNC)
		address &= ~loader->symbols->arch->compact_bit;

	if (loader->by_address)
		return address +
		       (loader->sections ? loader->sections[symbol->st_shndx] : loader->slide);

	/* Overlays share addresses, so only the section tells whose bytes are meant. */
	uint64_t offset = address - section->header.sh_addr;
	if (loader->symbols == loader->loadable && section->header.sh_type == SHT_PROGBITS &&
	    offset < section->header.sh_size)
		return section->header.sh_offset + offset;
	if (elf_file_offset_of(loader->loadable, address, &offset))
		return offset;
	return address - section->header.sh_addr + section->header.sh_offset;
}

static bool holds_code(const GElf_Shdr *section)
{
	return section->sh_flags & SHF_EXECINSTR && section->sh_type != SHT_NOBITS;
}

/*
 * Symbols go by their offsets in the file. One of .bss has none, and a linker script can put one
 * outside its section, so the offset that it seems to have can be that of code.
 */
static bool strays_into_code(const struct loader *loader, const GElf_Sym *symbol,
			     const GElf_Shdr *section, uint64_t offset)
{
	return spans_find(&loader->code, offset) &&
	       !(holds_code(section) &&
		 (symbol->st_value & ~UINT64_C(1)) - (section->sh_addr & ~UINT64_C(1)) <
			 section->sh_size);
}

/* What begins as data ends where code begins, whatever its size or the next symbol says. */
static void keep_data_out_of_code(const struct loader *loader)
{
	for (struct symbol_entry *entry = symbol_tree_first(loader->table->root); entry;
	     entry = symbol_tree_next(entry)) {
		size_t next = spans_up_to(&loader->code, entry->start);
		if (next < loader->code.count && !spans_find(&loader->code, entry->start))
			entry->end = MIN(entry->end, loader->code.items[next].start);
	}
}

static bool find_code(struct loader *loader)
{
	struct elf_section section;

	for (size_t i = 1; (section = elf_file_section_at(loader->loadable, i)).handle; i++) {
		const GElf_Shdr *header = &section.header;
		struct span span = {header->sh_offset, header->sh_offset + header->sh_size};
		if (holds_code(header) && header->sh_size && !vector_push(&loader->code, span))
			return false;
	}
	vector_sort(&loader->code, span_compare);
	return true;
}

static bool add_symbol(const struct loader *loader, const GElf_Sym *symbol, const char *name)
{
	struct elf_section section;
	if (!name || !is_wanted_kind(symbol) || is_mapping_symbol(loader->symbols->arch, name) ||
	    !find_section(loader, symbol, &section))
		return true;

	if (loader->sections && !loader->sections[symbol->st_shndx])
		return true;

	uint64_t start = offset_of(loader, symbol, &section);
	if (strays_into_code(loader, symbol, &section.header, start))
		return true;

	struct symbol_entry entry = {
		.start = start,
		.end = start + symbol->st_size,
		.name = name,
		.binding = GELF_ST_BIND(symbol->st_info),
		.ifunc = GELF_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC,
		.is_variable = GELF_ST_TYPE(symbol->st_info) == STT_OBJECT && !symbol->st_size &&
			       holds_code(&section.header),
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
	bool loaded = find_code(&loader) && load_section(&loader, ".symtab", SHT_SYMTAB) &&
		      load_section(&loader, ".dynsym", SHT_DYNSYM);

	keep_data_out_of_code(&loader);
	vector_free(&loader.code);
	if (!loaded)
		return false;
	/* perf names no PLT entries in a file that defines no symbol. */
	return !table->root || symbol_plt_add(table, loadable);
}

bool symbol_elf_load_moved(struct symbol_table *table, const struct elf_file *file, uint64_t slide,
			   const uint64_t *sections)
{
	struct loader loader = {table, file, file, true, slide, sections, {0}};
	return load_section(&loader, ".symtab", SHT_SYMTAB);
}
