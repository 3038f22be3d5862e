#include "code/scopes.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/path.h"
#include "code/locate.h"

enum {
	/* Bounds the recursion, whatever the file says. */
	MAX_DEPTH = 256
};

struct loader {
	struct scopes *scopes;
	const struct binary_file *binary;
	/* Whole paths, by the address of the relative name. */
	struct table paths;
	bool out_of_memory;
};

static const char *string_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static const char *joined_path(struct loader *loader, const char *directory, const char *name)
{
	char *path = table_get(&loader->paths, (uintptr_t)name, 0), joined[PATH_MAX];
	if (path || !path_format(joined, "%s/%s", directory, name))
		return path;

	path = arena_string(&loader->scopes->arena, joined, strlen(joined));
	if (!path || !table_put(&loader->paths, (uintptr_t)name, 0, path))
		loader->out_of_memory = true;
	return path;
}

/* A file's number is in the table of the unit that has the attribute, which may be another. */
static const char *file_of(struct loader *loader, Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word index;
	Dwarf_Die unit;
	Dwarf_Files *files;

	if (dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &index) ||
	    !dwarf_cu_die(attribute.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL) ||
	    dwarf_getsrcfiles(&unit, &files, NULL))
		return NULL;

	const char *file = dwarf_filesrc(files, index, NULL, NULL);
	const char *directory =
		file ? lines_missing_directory(file, string_of(&unit, DW_AT_comp_dir)) : NULL;
	return directory ? joined_path(loader, directory, file) : file;
}

static struct source_line line_of(struct loader *loader, Dwarf_Die *die, unsigned file_name,
				  unsigned line_name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word line;

	if (dwarf_formudata(dwarf_attr_integrate(die, line_name, &attribute), &line))
		return (struct source_line){0};
	return (struct source_line){file_of(loader, die, file_name), line};
}

static bool follow(Dwarf_Die *die, unsigned name, Dwarf_Die *result)
{
	Dwarf_Attribute attribute;
	return dwarf_formref_die(dwarf_attr_integrate(die, name, &attribute), result);
}

/* Without `const` and the like. */
static bool type_of(Dwarf_Die *die, Dwarf_Die *type)
{
	return follow(die, DW_AT_type, type) && dwarf_peel_type(type, type) == 0;
}

/* GCC gives a lambda's operator no line. Its class has one, and the `this` of each copy leads
 * there. */
static struct source_line line_of_lambda(struct loader *loader, Dwarf_Die *die)
{
	const char *name = string_of(die, DW_AT_name);
	Dwarf_Die self, pointer, class;

	if (!name || strncmp(name, "operator()", strlen("operator()")) != 0 ||
	    !follow(die, DW_AT_object_pointer, &self) || !type_of(&self, &pointer) ||
	    !type_of(&pointer, &class))
		return (struct source_line){0};
	return line_of(loader, &class, DW_AT_decl_file, DW_AT_decl_line);
}

/* The linker leaves the code that it drops at 0. */
static bool offset_of(const struct loader *loader, Dwarf_Addr address, uint64_t *offset)
{
	return address && elf_file_offset_of(&loader->binary->elf, address, offset) &&
	       *offset < loader->scopes->size;
}

/* Gives the DIE's code to a scope. Returns the offset of its first range, or 0 without any. */
static uint64_t claim_code(struct loader *loader, Dwarf_Die *die, uint32_t scope)
{
	struct scopes *scopes = loader->scopes;
	Dwarf_Addr base, start, end;
	uint64_t first = 0, offset;

	for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
		if (start >= end || !offset_of(loader, start, &offset))
			continue;
		first = first ? first : offset;
		for (uint64_t i = MIN(end - start, scopes->size - offset); i--;)
			scopes->owners[offset + i] = scope;
	}
	return first;
}

/* 0 if the DIE has no code. */
static uint32_t add_scope(struct loader *loader, Dwarf_Die *die, uint32_t parent)
{
	uint32_t index = loader->scopes->all.count;
	struct scope scope = {.parent = parent, .entry = claim_code(loader, die, index)};
	if (!scope.entry)
		return 0;

	Dwarf_Addr address;
	uint64_t entry;
	if (!dwarf_entrypc(die, &address) && offset_of(loader, address, &entry))
		scope.entry = entry;
	scope.name = string_of(die, DW_AT_linkage_name);
	scope.has_plain_name = !scope.name;
	scope.name = scope.name ? scope.name : string_of(die, DW_AT_name);
	scope.declared = line_of(loader, die, DW_AT_decl_file, DW_AT_decl_line);
	if (!scope.declared.line)
		scope.declared = line_of_lambda(loader, die);
	scope.called = line_of(loader, die, DW_AT_call_file, DW_AT_call_line);
	if (vector_push(&loader->scopes->all, scope))
		return index;
	loader->out_of_memory = true;
	return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void add_children(struct loader *loader, Dwarf_Die *parent, uint32_t scope, unsigned depth)
{
	Dwarf_Die die;

	if (depth == MAX_DEPTH || dwarf_child(parent, &die))
		return;
	do {
		int tag = dwarf_tag(&die);
		uint32_t inner = scope;
		if (tag == DW_TAG_subprogram)
			inner = add_scope(loader, &die, 0);
		else if (tag == DW_TAG_inlined_subroutine && scope)
			inner = add_scope(loader, &die, scope);
		add_children(loader, &die, inner, depth + 1);
	} while (!loader->out_of_memory && !dwarf_siblingof(&die, &die));
}

static void note_missing_split_unit(const struct binary_file *binary, Dwarf_Die *skeleton)
{
	const char *name = string_of(skeleton, DW_AT_dwo_name);
	name = name ? name : string_of(skeleton, DW_AT_GNU_dwo_name);

	image_lock_and_note_flaw(
		binary->image->symbol_owner,
		error_new(HWT_ERROR_FORMAT,
			  "the debug information of %s lacks the functions in %s: it is not found "
			  "by an absolute path, or is of another build",
			  binary->path, name ? name : "a .dwo file"));
}

bool scopes_load(struct scopes *scopes, const struct binary_file *binary, Dwarf *dwarf)
{
	*scopes = (struct scopes){.size = binary->bytes.size};
	scopes->owners = calloc(scopes->size, sizeof(*scopes->owners));
	if (!scopes->owners || !vector_push(&scopes->all, (struct scope){0}))
		return false;

	struct loader loader = {.scopes = scopes, .binary = binary};
	Dwarf_Die unit, split;
	uint8_t type;
	for (Dwarf_CU *at = NULL; !loader.out_of_memory &&
				  !dwarf_get_units(dwarf, at, &at, NULL, &type, &unit, &split);) {
		if (type == DW_UT_skeleton && !split.addr)
			note_missing_split_unit(binary, &unit);
		add_children(&loader, type == DW_UT_skeleton && split.addr ? &split : &unit, 0, 0);
	}
	table_free(&loader.paths);
	return !loader.out_of_memory;
}

void scopes_free(struct scopes *scopes)
{
	vector_free(&scopes->all);
	free(scopes->owners);
	arena_free(&scopes->arena);
}
