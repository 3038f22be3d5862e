#include "image/kernel/kallsyms.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/path.h"

static bool parse_symbol(struct kallsyms *list, char *line)
{
	if (!line_take_hex(&line, &list->address) || !is_blank(line[1]))
		return false;
	list->type = *line;

	char *name = skip_blanks(line + 1), *module = strrchr(name, '[');
	list->name = name;
	list->module = module && module > name && is_blank(module[-1]) ? module : NULL;
	if (list->module)
		cut_at_blanks(name, module);
	return true;
}

bool kallsyms_next(struct kallsyms *list)
{
	for (char *line; (line = line_reader_next(&list->lines));) {
		if (parse_symbol(list, line))
			return true;
		/* Some kernels print an address of 0 so. */
		if (strncmp(line, "(null)", strlen("(null)")) != 0)
			line_reader_reject(&list->lines,
					   "ADDRESS TYPE NAME [MODULE], with the address in hex");
	}
	return false;
}

bool kallsyms_is_function(const struct kallsyms *list)
{
	return list->address && strchr("TtWw", list->type);
}

/* `flaw` is what was wrong with the lines up to it, or NULL. */
static bool find_address(const char *path, const char *name, uint64_t *address,
			 struct hwt_error **flaw)
{
	struct kallsyms list = {0};
	bool found = false;

	line_reader_open(&list.lines, path);
	while (!found && kallsyms_next(&list))
		found = !list.module && strchr("TtWwA", list.type) && strcmp(list.name, name) == 0;
	*flaw = line_reader_close(&list.lines);
	*address = list.address;
	return found;
}

bool kallsyms_address(const char *path, const char *name, uint64_t *address)
{
	struct hwt_error *flaw;
	bool found = find_address(path, name, address, &flaw);

	error_free(flaw);
	return found;
}

static uint8_t binding_of(char type)
{
	if (type == 'W')
		return STB_WEAK;
	return isupper((unsigned char)type) ? STB_GLOBAL : STB_LOCAL;
}

static bool list_symbol(const struct kallsyms *list, struct symbol_list *symbols)
{
	struct listed_symbol symbol = {
		.start = list->address,
		.name = arena_string(&symbols->names, list->name, strlen(list->name)),
		.is_global = isupper((unsigned char)list->type),
		.is_code = strchr("TtWw", list->type),
	};
	return symbol.name && vector_push(&symbols->all, symbol);
}

struct hwt_error *kallsyms_list(const char *path, struct symbol_list *symbols)
{
	struct kallsyms list = {0};
	bool fits = true;

	line_reader_open(&list.lines, path);
	while (fits && kallsyms_next(&list))
		fits = list_symbol(&list, symbols);

	struct hwt_error *flaw = line_reader_close(&list.lines);
	return flaw || fits ? flaw : error_no_memory();
}

/* A reader without the right to see addresses gets zeros. '$' begins a mapping symbol. */
static bool is_wanted(const struct kallsyms *list)
{
	return list->address && strchr("TtWwDdBb", list->type) && list->name[0] != '$';
}

/* In a list from another boot, modules lie elsewhere, and no branch may be aimed at them. */
static bool note_name(struct image *kernel, const struct symbol_entry *entry, uint64_t shift)
{
	struct kernel_name name = {entry->name, entry->module, entry->start,
				   entry->binding != STB_LOCAL};
	bool has_moved =
		shift || (kernel->kernel.has_running_symbols && !kernel->kernel.runs_as_recorded);
	return (entry->module && has_moved) || vector_push(&kernel->kernel.names, name);
}

static bool read_symbols(struct kallsyms *list, uint64_t shift, struct image *kernel)
{
	struct symbol_table *table = &kernel->symbols;
	const char *module = "";
	while (kallsyms_next(list)) {
		if (!is_wanted(list))
			continue;
		if (list->module && strcmp(list->module, module) != 0)
			module = arena_string(&table->arena, list->module, strlen(list->module));

		uint64_t address = list->address + (list->module ? 0 : shift);
		struct symbol_entry entry = {
			.start = address,
			.end = address,
			.name = list->name,
			.module = list->module ? module : NULL,
			.binding = binding_of(list->type),
		};
		const struct symbol_entry *added = module ? symbol_table_add(table, entry) : NULL;
		if (!added || !note_name(kernel, added, shift))
			return false;
	}
	return true;
}

bool kallsyms_anchor(struct image *kernel, const char *path, uint64_t *anchor)
{
	struct hwt_error *flaw;
	bool found = find_address(path, kernel->anchor_name, anchor, &flaw);

	if (!found && !flaw)
		flaw = error_new(
			HWT_ERROR_FORMAT,
			"%s: is not used, as it lacks %s, by which the recording places the kernel",
			path, kernel->anchor_name);
	image_note_flaw(kernel, flaw);
	return found;
}

/* The list can be from another boot of the same kernel, at another address. */
static bool load_from(struct image *kernel, const char *path)
{
	uint64_t anchor = 0;
	if (kernel->anchor_name && !kallsyms_anchor(kernel, path, &anchor))
		return false;

	struct kallsyms list = {0};
	line_reader_open(&list.lines, path);
	if (read_symbols(&list, kernel->anchor_address - anchor, kernel)) {
		symbol_table_settle(&kernel->symbols);
	} else {
		vector_free(&kernel->kernel.names);
		symbol_table_free(&kernel->symbols);
	}
	image_note_flaw(kernel, line_reader_close(&list.lines));
	if (kernel->symbols.root)
		kernel->symbol_list_path = arena_string(&kernel->arena, path, strlen(path));
	return kernel->symbols.root != NULL;
}

static bool load_if_there(struct image *kernel, const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 && !S_ISDIR(status.st_mode) && load_from(kernel, path);
}

/* An entry of the cache is a folder, or in old caches the list itself. */
static bool load_from_cache(struct image *kernel)
{
	const char *cache = kernel->search.build_id_directory;
	struct build_id_text id = build_id_text(&kernel->build_id);
	char entry[PATH_MAX];
	char member[PATH_MAX];
	return cache && path_format(entry, "%s/[kernel.kallsyms]/%s", cache, id.digits) &&
	       path_format(member, "%s/kallsyms", entry) &&
	       (load_if_there(kernel, member) || load_if_there(kernel, entry));
}

bool kallsyms_load_given(struct image *kernel)
{
	char path[PATH_MAX];
	if (kernel->search.kallsyms && load_from(kernel, kernel->search.kallsyms))
		return true;
	return kernel->kcore_directory &&
	       path_format(path, "%s/kallsyms", kernel->kcore_directory) &&
	       load_if_there(kernel, path);
}

void kallsyms_load(struct image *kernel)
{
	/* To perf, a symfs means that nothing of this machine applies. */
	if (!kernel->build_id.size || kernel->search.symfs)
		return;
	kernel->kernel.has_running_symbols = kernel->kernel.is_running_build;
	if (kernel->kernel.has_running_symbols && load_if_there(kernel, RUNNING_KALLSYMS))
		return;
	kernel->kernel.has_running_symbols = false;
	load_from_cache(kernel);
}
