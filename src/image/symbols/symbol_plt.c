#include "image/symbols/symbol_plt.h"

#include <inttypes.h>
#include <stdio.h>

struct relocation {
	uint64_t slot;
	/* Empty if the relocation has no symbol. */
	const char *name;
	/* The address of an indirect function's resolver, or 0. */
	uint64_t resolver;
};

struct relocations {
	VECTOR(struct relocation) list;
};

static struct plt_shape shape_of(const struct elf_file *file, const GElf_Shdr *plt)
{
	uint64_t size = plt->sh_entsize;

	if (file->arch->plt.entry_size)
		return file->arch->plt;
	if (file->arch->plt_entry_size)
		size = file->arch->plt_entry_size(size, plt->sh_addralign);
	return (struct plt_shape){size, size};
}

static bool read_relocation(Elf_Data *data, GElf_Word type, int index, GElf_Rela *relocation)
{
	if (type == SHT_RELA)
		return gelf_getrela(data, index, relocation) != NULL;
	GElf_Rel plain;
	if (type != SHT_REL || !gelf_getrel(data, index, &plain))
		return false;
	*relocation = (GElf_Rela){plain.r_offset, plain.r_info, 0};
	return true;
}

static bool read_relocations(const struct elf_file *file, struct elf_section section,
			     struct relocations *relocations)
{
	if (!section.header.sh_link)
		return true;
	struct elf_section symbols = elf_file_section_at(file, section.header.sh_link);
	Elf_Data *symbol_data = elf_getdata(symbols.handle, NULL);
	Elf_Data *data = elf_getdata(section.handle, NULL);

	GElf_Rela raw;
	for (int i = 0; read_relocation(data, section.header.sh_type, i, &raw); i++) {
		GElf_Sym symbol;
		const char *name = NULL;
		if (gelf_getsym(symbol_data, (int)GELF_R_SYM(raw.r_info), &symbol))
			name = elf_strptr(file->elf, symbols.header.sh_link, symbol.st_name);
		struct relocation relocation = {raw.r_offset, name ? name : "", 0};
		if (file->arch->irelative_type &&
		    GELF_R_TYPE(raw.r_info) == file->arch->irelative_type)
			relocation.resolver = raw.r_addend;
		if (!vector_push(&relocations->list, relocation))
			return false;
	}
	return true;
}

static int compare_slots(const void *a, const void *b)
{
	return COMPARE(((const struct relocation *)a)->slot, ((const struct relocation *)b)->slot);
}

/* An entry whose target has no name goes by its own offset. */
static bool add_entry(struct symbol_table *table, uint64_t offset, uint64_t size, const char *name)
{
	char fallback[32];
	snprintf(fallback, sizeof(fallback), "offset_%#" PRIx64, offset);
	struct symbol_entry entry = {
		.start = offset,
		.end = offset + size,
		.name = *name ? name : fallback,
		.binding = STB_GLOBAL,
		.needs_demangling = true,
		.needs_plt_suffix = true,
	};
	return symbol_table_add(table, entry) != NULL;
}

/*
 * The function behind an entry of .plt.got, or "". perf reckons the slot from the entry's file
 * offset, and so finds none in a program of fixed address.
 */
static const char *got_target(const struct arch *arch, struct bytes entry, uint64_t offset,
			      const struct relocations *got)
{
	struct relocation key;
	if (!got->list.count || !arch->find_got_slot(entry, offset, &key.slot))
		return "";
	const struct relocation *found =
		bsearch(&key, got->list.items, got->list.count, sizeof(key), compare_slots);
	return found ? found->name : "";
}

/* .plt.got serves functions that are bound at load time, through slots of the ordinary GOT. */
static bool add_got_entries(struct symbol_table *table, const struct elf_file *file)
{
	struct elf_section section = elf_file_section(file, ".plt.got");
	const Elf_Data *data = elf_getdata(section.handle, NULL);
	uint64_t size = section.header.sh_entsize;
	if (!data || !data->d_buf || !size)
		return true;

	struct relocations got = {0};
	bool ok = !file->arch->find_got_slot ||
		  read_relocations(file, elf_file_section(file, ".rela.dyn"), &got);
	vector_sort(&got.list, compare_slots);

	struct reader code = reader_of((struct bytes){data->d_buf, data->d_size});
	for (uint64_t offset = section.header.sh_offset; ok && code.left; offset += size) {
		struct bytes entry = read_bytes(&code, MIN(size, code.left));
		ok = add_entry(table, offset, size, got_target(file->arch, entry, offset, &got));
	}
	vector_free(&got.list);
	return ok;
}

static const char *target_name(const struct symbol_table *table, const struct elf_file *file,
			       const struct relocation *relocation)
{
	uint64_t offset;
	if (*relocation->name || !relocation->resolver ||
	    !elf_file_offset_of(file, relocation->resolver, &offset))
		return relocation->name;
	const struct symbol_entry *resolver = symbol_table_find(table, offset);
	return resolver && resolver->start == offset && resolver->ifunc ? resolver->name : "";
}

/* `header` is the symbol ".plt", which is cut to what the entries leave of that section. */
static bool add_entries(struct symbol_table *table, const struct elf_file *file,
			const GElf_Shdr *plt, struct symbol_entry *header,
			const struct relocations *relocations)
{
	struct plt_shape shape = shape_of(file, plt);
	uint64_t offset = plt->sh_offset + shape.header_size;
	struct elf_section second = elf_file_section(file, ".plt.sec");
	if (file->arch->has_split_plt && second.handle) {
		/* With branch tracking, calls go to .plt.sec, and .plt only binds. */
		header->end = header->start + plt->sh_size;
		shape = shape_of(file, &second.header);
		offset = second.header.sh_offset;
	} else if (plt->sh_size && relocations->list.count * shape.entry_size == plt->sh_size) {
		symbol_tree_remove(&table->root, header);
		offset = plt->sh_offset;
	}

	vector_for_each(relocation, &relocations->list) {
		const char *name = target_name(table, file, relocation);
		if (!add_entry(table, offset, shape.entry_size, name))
			return false;
		offset += shape.entry_size;
	}
	return true;
}

static bool read_plt_relocations(const struct elf_file *file, struct relocations *relocations)
{
	struct elf_section section = elf_file_section(file, ".rela.plt");
	if (!section.handle)
		section = elf_file_section(file, ".rel.plt");
	if (!read_relocations(file, section, relocations))
		return false;
	/* These entries are in the order of their slots, and the relocations need not be. */
	if (file->arch->has_split_plt)
		vector_sort(&relocations->list, compare_slots);
	return true;
}

bool symbol_plt_add(struct symbol_table *table, const struct elf_file *file)
{
	struct elf_section plt = elf_file_section(file, ".plt");
	if (!plt.handle)
		return true;

	/* _init has no size, and has been stretched over the table. */
	uint64_t start = plt.header.sh_offset;
	struct symbol_entry *before = symbol_table_find(table, start);
	if (before && before->start < start)
		before->end = start;

	uint64_t end = start + shape_of(file, &plt.header).header_size;
	if (end == start)
		return true;
	struct symbol_entry *header = symbol_table_add(
		table, (struct symbol_entry){
			       .start = start, .end = end, .name = ".plt", .binding = STB_GLOBAL});
	if (!header || (file->arch->has_split_plt && !add_got_entries(table, file)))
		return false;

	struct relocations relocations = {0};
	bool ok = read_plt_relocations(file, &relocations) &&
		  add_entries(table, file, &plt.header, header, &relocations);
	vector_free(&relocations.list);
	return ok;
}
