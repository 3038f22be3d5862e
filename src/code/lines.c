#include "code/lines.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/path.h"
#include "code/dwarf_links.h"
#include "code/locate.h"
#include "code/shared_dwarf.h"
#include "code/vmlinux.h"

/* Begins each of the structs that are looked up by address. */
struct span {
	uint64_t start, end;
};

typedef VECTOR(struct span) spans_t;

struct unit_span {
	struct span span;
	Dwarf_Die unit;
};

/* From a symbol to the end of its section. */
struct symbol_span {
	struct span span;
	const char *file;
	size_t index;
};

struct binary {
	struct image *image;
	struct symbol_files files;
	/* Its handle is NULL without a line table. */
	struct dwarf_file debug;
	struct shared_dwarf shared;
	VECTOR(struct unit_span) units;
	VECTOR(struct symbol_span) symbols;
	/* Whole paths, by the address of the relative name. */
	struct table paths;
	/* The units that have been searched for dropped code, by the address of their DIE. */
	struct table checked_units;
};

static int compare_spans(const void *left, const void *right)
{
	const struct span *a = left, *b = right;
	return (a->start > b->start) - (a->start < b->start);
}

/* Of the symbols at one address, the table's first comes last and so is the one that is found. */
static int compare_symbols(const void *left, const void *right)
{
	const struct symbol_span *a = left, *b = right;
	int order = compare_spans(left, right);
	return order ? order : (a->index < b->index) - (a->index > b->index);
}

/* The last item that starts at or before the address, if it holds it. */
static void *find_span(void *items, size_t count, size_t item_size, uint64_t address)
{
	struct span *found = NULL;

	for (size_t low = 0, high = count; low < high;) {
		size_t middle = low + (high - low) / 2;
		struct span *span = (void *)((char *)items + middle * item_size);
		if (span->start <= address) {
			found = span;
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	return found && address < found->end ? found : NULL;
}

/* In order. Not from .debug_aranges, which Clang does not write. */
static spans_t code_of(Dwarf_Die *unit)
{
	spans_t code = {0};
	Dwarf_Addr base, start, end;

	for (ptrdiff_t next = 0; (next = dwarf_ranges(unit, next, &base, &start, &end)) > 0;)
		/* The linker leaves the code that it drops at 0. */
		if (start && start < end)
			(void)vector_push(&code, (struct span){start, end});
	vector_sort(&code, compare_spans);
	return code;
}

static void index_units(struct binary *binary)
{
	Dwarf_Die unit;
	for (Dwarf_CU *at = NULL;
	     !dwarf_get_units(binary->debug.dwarf, at, &at, NULL, NULL, &unit, NULL);) {
		spans_t code = code_of(&unit);
		vector_for_each(span, &code)
			(void)vector_push(&binary->units, (struct unit_span){*span, unit});
		vector_free(&code);
	}
	vector_sort(&binary->units, compare_spans);
}

static void add_symbol(struct binary *binary, const GElf_Sym *symbol, const char *file,
		       size_t index)
{
	const struct elf_file *elf = binary->files.symbols;
	struct elf_section section = elf_file_section_at(elf, symbol->st_shndx);
	uint64_t thumb_bit = elf->header.e_machine == EM_ARM ? 1 : 0;
	uint64_t start = symbol->st_value & ~thumb_bit;

	if (section.handle && (section.header.sh_flags & SHF_EXECINSTR))
		(void)vector_push(&binary->symbols,
				  (struct symbol_span){
					  {start, section.header.sh_addr + section.header.sh_size},
					  GELF_ST_BIND(symbol->st_info) == STB_LOCAL ? file : "??",
					  index});
}

/* A local symbol belongs to the file symbol before it. */
static void index_symbols(struct binary *binary)
{
	Elf *elf = binary->files.symbols->elf;
	struct elf_section table = elf_file_section(binary->files.symbols, ".symtab");
	Elf_Data *data = table.handle ? elf_getdata(table.handle, NULL) : NULL;
	const char *file = "??";
	GElf_Sym symbol;

	for (int i = 1; data && gelf_getsym(data, i, &symbol); i++) {
		const char *name = elf_strptr(elf, table.header.sh_link, symbol.st_name);
		if (name && GELF_ST_TYPE(symbol.st_info) == STT_FILE)
			file = name;
		else if (name && *name && *name != '$')
			add_symbol(binary, &symbol, file, i);
	}
	vector_sort(&binary->symbols, compare_symbols);
}

static void open_vmlinux(struct image *kernel, struct symbol_files *files)
{
	kernel->names_wanted = true;
	if (vmlinux_open(kernel, &files->files[0]))
		files->symbols = files->loadable = &files->files[0];
}

static bool open_dwarf(struct binary *binary, struct image *image)
{
	struct hwt_error *error = dwarf_file_open(&binary->debug, binary->files.symbols);

	pthread_mutex_lock(&image->lock);
	if (!error)
		error = shared_dwarf_attach(&binary->shared, binary->debug.dwarf, image,
					    &binary->files);
	if (!error)
		error = dwarf_links_check(binary->debug.dwarf);
	if (error)
		dwarf_file_close(&binary->debug);
	image_note_flaw(image,
			error_wrap(error, "the debug information of %s is not used", image->name));
	pthread_mutex_unlock(&image->lock);
	return binary->debug.dwarf;
}

static void load(struct binary *binary, struct image *image)
{
	if (image->kind == IMAGE_ANONYMOUS || image->kind == IMAGE_JITDUMP)
		return;
	/* Asking seeks the bytes. Without them there can still be a debug file. */
	(void)image_is_missing(image);
	pthread_mutex_lock(&image->lock);
	if (image->kind == IMAGE_KERNEL)
		open_vmlinux(image, &binary->files);
	else
		locate_symbol_files(image, &binary->files);
	pthread_mutex_unlock(&image->lock);

	const struct elf_file *file = binary->files.symbols;
	if (!file || !(elf_file_section(file, ".debug_line").handle ||
		       elf_file_section(file, ".zdebug_line").handle))
		return;
	if (open_dwarf(binary, image)) {
		index_units(binary);
		index_symbols(binary);
	}
}

/* NULL when memory runs out. */
static struct binary *binary_of(struct lines *lines, const struct image *image)
{
	struct image *owner = image->symbol_owner;
	struct binary *binary = table_get(&lines->binaries, (uintptr_t)owner, 0);
	if (binary)
		return binary;

	binary = arena_alloc(&lines->arena, sizeof(*binary));
	if (!binary || !table_put(&lines->binaries, (uintptr_t)owner, 0, binary))
		return NULL;
	binary->image = owner;
	load(binary, owner);
	return binary;
}

uint64_t lines_linked_address(struct lines *lines, const struct mapping *mapping, uint64_t address)
{
	const struct binary *binary = binary_of(lines, mapping->image);
	uint64_t offset = mapping_offset(mapping, address);

	const struct image *image = mapping->image;
	if (image->kind == IMAGE_MODULE)
		return offset;
	if (binary && binary->files.loadable && image->kind == IMAGE_KERNEL)
		return (image->kernel.is_core ? address : offset) - image->kernel.slide;
	if (binary && binary->files.loadable)
		vector_for_each(segment, &binary->files.loadable->segments)
			if (offset - segment->p_offset < segment->p_filesz)
				return offset - segment->p_offset + segment->p_vaddr;
	return offset;
}

const char *lines_missing_directory(const char *name, const char *compilation_directory)
{
	/* libdw has put it before the files that lie in it, even if it is relative itself. */
	if (!compilation_directory || *name == '/' || path_is_under(name, compilation_directory))
		return NULL;
	return compilation_directory;
}

static const char *whole_path(struct lines *lines, struct binary *binary, Dwarf_Die *unit,
			      const char *name)
{
	if (!name || *name == '/')
		return name;
	char *path = table_get(&binary->paths, (uintptr_t)name, 0);
	if (path)
		return path;

	Dwarf_Attribute attribute;
	const char *directory = lines_missing_directory(
		name, dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute)));
	char joined[PATH_MAX];
	if (!directory || !path_format(joined, "%s/%s", directory, name))
		return name;
	path = arena_string(&lines->arena, joined, strlen(joined));
	return path && table_put(&binary->paths, (uintptr_t)name, 0, path) ? path : name;
}

static struct source_line source_of(struct lines *lines, struct binary *binary, Dwarf_Die *unit,
				    Dwarf_Line *row)
{
	int number = 0;
	dwarf_lineno(row, &number);
	return (struct source_line){whole_path(lines, binary, unit, dwarf_linesrc(row, NULL, NULL)),
				    number};
}

static bool begins_at_zero(Dwarf_Lines *table)
{
	Dwarf_Addr address;
	return !dwarf_lineaddr(dwarf_onesrcline(table, 0), &address) && !address;
}

/* A live sequence ends where a stretch of its unit's code does. */
static bool ends_dropped_code_too_late(const spans_t *code, Dwarf_Line *row)
{
	Dwarf_Addr end;
	bool is_end;
	if (dwarf_lineendsequence(row, &is_end) || !is_end || dwarf_lineaddr(row, &end) ||
	    !code->count || end <= code->items[0].start)
		return false;

	const struct span *span = find_span(code->items, code->count, sizeof(*span), end - 1);
	return !span || span->end != end;
}

static bool has_dropped_code_over_live(Dwarf_Die *unit)
{
	Dwarf_Lines *table;
	size_t count;
	if (dwarf_getsrclines(unit, &table, &count) || !count || !begins_at_zero(table))
		return false;

	spans_t code = code_of(unit);
	bool overlaps = false;
	for (size_t i = 0; !overlaps && i < count; i++)
		overlaps = ends_dropped_code_too_late(&code, dwarf_onesrcline(table, i));
	vector_free(&code);
	return overlaps;
}

/* libdw sorts a unit's rows together, after which those of dropped code cannot be told apart. */
static void warn_of_dropped_code(struct binary *binary, Dwarf_Die *unit)
{
	uintptr_t key = (uintptr_t)unit->addr;
	if (table_get(&binary->checked_units, key, 0) ||
	    !table_put(&binary->checked_units, key, 0, binary) || !has_dropped_code_over_live(unit))
		return;

	const char *name = dwarf_diename(unit);
	image_lock_and_note_flaw(
		binary->image,
		error_new(
			HWT_ERROR_FORMAT,
			"the source lines of %s can be wrong: in %s, those of code that the linker "
			"dropped overlap live code; link without --gc-sections",
			binary->image->name, name ? name : "one unit"));
}

struct source_line lines_find(struct lines *lines, const struct mapping *mapping, uint64_t address)
{
	struct binary *binary = binary_of(lines, mapping->image);
	if (!binary || !binary->debug.dwarf || mapping->image->kind == IMAGE_MODULE)
		return (struct source_line){0};

	address = lines_linked_address(lines, mapping, address);
	struct unit_span *span =
		find_span(binary->units.items, binary->units.count, sizeof(*span), address);
	if (span)
		warn_of_dropped_code(binary, &span->unit);
	Dwarf_Line *row = span ? dwarf_getsrc_die(&span->unit, address) : NULL;
	if (row)
		return source_of(lines, binary, &span->unit, row);

	const struct symbol_span *symbol =
		find_span(binary->symbols.items, binary->symbols.count, sizeof(*symbol), address);
	return (struct source_line){symbol ? symbol->file : NULL, 0};
}

/*
 * False for a row that ends a sequence, or that is not in its unit's code. libdw sorts a sequence's
 * last row after its end if it is empty, so that it seems to cover what follows.
 */
static bool place_row(const struct binary *binary, const spans_t *code, Dwarf_Line *line,
		      Dwarf_Line *next, struct line_row *row)
{
	Dwarf_Addr start, end;
	bool is_end;

	if (dwarf_lineendsequence(line, &is_end) || is_end || dwarf_lineaddr(line, &start) ||
	    dwarf_lineaddr(next, &end) || dwarf_linebeginstatement(line, &row->is_statement) ||
	    !find_span(code->items, code->count, sizeof(struct span), start) ||
	    !elf_file_offset_of(binary->files.loadable, start, &row->start))
		return false;
	row->end = row->start + (end - start);
	return true;
}

static void visit_unit(struct lines *lines, struct binary *binary, Dwarf_Die *unit,
		       line_row_visitor *visit, void *context)
{
	Dwarf_Lines *table;
	size_t count;
	if (dwarf_getsrclines(unit, &table, &count))
		return;
	warn_of_dropped_code(binary, unit);

	spans_t code = code_of(unit);
	for (size_t i = 0; i + 1 < count; i++) {
		Dwarf_Line *line = dwarf_onesrcline(table, i);
		struct line_row row = {.source = source_of(lines, binary, unit, line)};
		if (row.source.file &&
		    place_row(binary, &code, line, dwarf_onesrcline(table, i + 1), &row))
			visit(context, &row);
	}
	vector_free(&code);
}

bool lines_for_each_row(struct lines *lines, struct image *image, line_row_visitor *visit,
			void *context)
{
	struct binary *binary = binary_of(lines, image);
	/* Rows are by file offset, which means nothing in the kernel's mappings. */
	if (!binary || !binary->debug.dwarf || image->symbol_owner->kind == IMAGE_KERNEL)
		return false;

	Dwarf_Die unit;
	for (Dwarf_CU *at = NULL;
	     !dwarf_get_units(binary->debug.dwarf, at, &at, NULL, NULL, &unit, NULL);)
		if (dwarf_tag(&unit) != DW_TAG_type_unit && dwarf_tag(&unit) != DW_TAG_partial_unit)
			visit_unit(lines, binary, &unit, visit, context);
	return true;
}

struct Dwarf *lines_dwarf(struct lines *lines, struct image *image)
{
	struct binary *binary = binary_of(lines, image);
	return binary ? binary->debug.dwarf : NULL;
}

bool lines_are_flawed(const struct image *image)
{
	return image_report(image->symbol_owner).flaw;
}

void lines_free(struct lines *lines)
{
	table_for_each(entry, &lines->binaries) {
		struct binary *binary = entry->value;
		dwarf_file_close(&binary->debug);
		shared_dwarf_close(&binary->shared);
		symbol_files_close(&binary->files);
		vector_free(&binary->units);
		vector_free(&binary->symbols);
		table_free(&binary->paths);
		table_free(&binary->checked_units);
	}
	table_free(&lines->binaries);
	arena_free(&lines->arena);
}
