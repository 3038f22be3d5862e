#include "image/symbols/symbol_list.h"

#include "image/locate/locate.h"
#include "image/symbols/symbol_elf.h"

/* What a file exports is in both of its tables. */
static bool is_listed(const struct symbol_list *symbols, uint64_t start, const char *name)
{
	for (size_t i = symbols->all.count; i-- && symbols->all.items[i].start == start;)
		if (!strcmp(symbols->all.items[i].name, name))
			return true;
	return false;
}

static bool list_entry(struct symbol_table *table, struct symbol_entry *entry,
		       struct symbol_list *symbols)
{
	const char *mangled_name = entry->name;
	bool is_plt = entry->needs_plt_suffix;
	const char *name = symbol_table_name(table, entry);
	struct listed_symbol symbol = {
		.start = entry->start,
		.size = entry->end - entry->start,
		.name = name,
		.mangled_name = is_plt || !strcmp(mangled_name, name) ? NULL : mangled_name,
		.is_global = entry->binding == STB_GLOBAL,
		.is_code = true,
	};
	return is_listed(symbols, entry->start, name) || vector_push(&symbols->all, symbol);
}

static bool list_files(const struct symbol_files *files, struct symbol_list *symbols)
{
	struct symbol_table table = {.keeps_aliases = true};
	bool listed = symbol_elf_load(&table, files->symbols, files->loadable);
	for (struct symbol_entry *entry = symbol_tree_first(table.root); entry && listed;
	     entry = symbol_tree_next(entry))
		listed = list_entry(&table, entry, symbols);
	symbols->names = table.arena;
	return listed;
}

struct hwt_error *symbol_list_of_file(const char *path, struct symbol_list *symbols)
{
	struct image image = {.kind = IMAGE_FILE, .name = path, .lock = PTHREAD_MUTEX_INITIALIZER};
	locate_bytes(&image);
	image.build_id = elf_build_id(image.bytes);

	struct symbol_files files;
	locate_symbol_files(&image, &files);
	bool listed = !files.symbols || list_files(&files, symbols);
	symbol_files_close(&files);
	image_unload(&image);
	return listed ? NULL : error_no_memory();
}

void symbol_list_free(struct symbol_list *symbols)
{
	vector_free(&symbols->all);
	arena_free(&symbols->names);
}
