#include "image/image_private.h"

#include "base/file.h"
#include "image/jit_image.h"
#include "image/kernel/module.h"
#include "image/kernel/vmlinux.h"
#include "image/locate/locate.h"
#include "image/symbols/symbol_elf.h"

const char *image_name(const struct image *image)
{
	return image->name;
}

const struct build_id *image_build_id(const struct image *image)
{
	return &image->build_id;
}

void image_note_attempt(struct image *image, const char *path, enum image_state outcome)
{
	const char *copy = arena_string(&image->arena, path, strlen(path));
	if (copy)
		(void)vector_push(&image->attempts, (struct image_attempt){copy, outcome});
}

void image_note_flaw(struct image *image, struct hwt_error *flaw)
{
	bool is_new = flaw;

	vector_for_each(known, &image->flaws)
		is_new = is_new && strcmp(*known, flaw->message) != 0;
	const char *copy =
		is_new ? arena_string(&image->arena, flaw->message, strlen(flaw->message)) : NULL;
	if (copy)
		(void)vector_push(&image->flaws, copy);
	error_free(flaw);
}

void image_lock_and_note_flaw(struct image *image, struct hwt_error *flaw)
{
	pthread_mutex_lock(&image->lock);
	image_note_flaw(image, flaw);
	pthread_mutex_unlock(&image->lock);
}

/* NULL if there is none, or if the right one was found after all. */
static const char *wrong_binary(const struct image *image)
{
	const char *path = NULL;

	vector_for_each(attempt, &image->attempts) {
		if (attempt->outcome == IMAGE_FOUND)
			return NULL;
		if (attempt->outcome == IMAGE_WRONG_BUILD_ID && !path)
			path = attempt->path;
	}
	return path;
}

struct image_report image_report(struct image *image)
{
	pthread_mutex_lock(&image->lock);
	struct image_report report = {image->state,
				      image->attempts.items,
				      image->attempts.count,
				      image->names_wanted ? wrong_binary(image) : NULL,
				      image->wrong_debug_file,
				      image->flaws.items,
				      image->flaws.count};
	pthread_mutex_unlock(&image->lock);
	return report;
}

static void load_bytes(struct image *image)
{
	if (image->kind == IMAGE_KERNEL)
		vmlinux_load_code(image);
	else if (image->kind == IMAGE_MODULE)
		module_load(image);
	else
		locate_bytes(image);
}

/* After this, the state and the bytes never change, and can be read without the lock. */
static void seek_bytes(struct image *image)
{
	pthread_mutex_lock(&image->lock);
	if (image->state == IMAGE_UNSOUGHT)
		load_bytes(image);
	pthread_mutex_unlock(&image->lock);
}

bool image_is_missing(struct image *image)
{
	seek_bytes(image);
	/* perf takes a JIT's list of symbols, where there is one, for the memory's file. */
	if (image->state == IMAGE_WITHOUT_FILE)
		return !image->attempts.count || image->attempts.items[0].outcome != IMAGE_FOUND;
	return image->state != IMAGE_FOUND;
}

static struct bytes code_at(const struct image *image, uint64_t offset)
{
	if (image->kind == IMAGE_MODULE || (image->kind == IMAGE_KERNEL && !image->kernel.is_core))
		return kernel_image_code(&image->kernel, offset);
	if (offset >= image->bytes.size)
		return (struct bytes){0};
	return (struct bytes){image->bytes.data + offset, image->bytes.size - offset};
}

static struct bytes fetch_code(struct image *image, uint64_t address)
{
	pthread_mutex_lock(&image->lock);
	struct bytes code = fetched_code_at(&image->fetched, address);
	pthread_mutex_unlock(&image->lock);
	return code;
}

struct bytes mapping_code(const struct mapping *mapping, uint64_t address)
{
	if (mapping->code && address >= mapping->start && address < mapping->end)
		return (struct bytes){mapping->code + (address - mapping->start),
				      mapping->end - address};

	struct image *image = mapping->image;
	if (image->kind == IMAGE_FETCHED)
		return fetch_code(image, address);
	seek_bytes(image);

	uint64_t offset = address - mapping->start + mapping->offset - image->first_offset;
	if (address < mapping->start || address >= mapping->end)
		return (struct bytes){0};
	struct bytes code = code_at(image, offset);
	return (struct bytes){code.data, MIN(code.size, mapping->end - address)};
}

static void load_elf_symbols(struct image *image)
{
	if (image->state == IMAGE_UNSOUGHT)
		load_bytes(image);

	struct symbol_files files;
	locate_symbol_files(image, &files);
	if (files.symbols && !symbol_elf_load(&image->symbols, files.symbols, files.loadable))
		symbol_table_free(&image->symbols);
	symbol_files_close(&files);
}

/* The caller holds the lock. */
static struct symbol_table *symbols_of(struct image *image)
{
	if (!image->symbols_loaded) {
		image->symbols_loaded = image->names_wanted = true;
		if (image->kind == IMAGE_KERNEL)
			kernel_load_symbols(image);
		else if (image->kind == IMAGE_ANONYMOUS || image->kind == IMAGE_JITDUMP)
			jit_image_load_symbols(image);
		else
			load_elf_symbols(image);
	}
	return &image->symbols;
}

bool image_has_symbols(struct image *image)
{
	struct image *owner = image->symbol_owner;
	pthread_mutex_lock(&owner->lock);
	bool any = symbols_of(owner)->root != NULL;
	pthread_mutex_unlock(&owner->lock);
	return any;
}

bool image_is_symbol_list(struct image *image)
{
	seek_bytes(image);
	if (image->kind == IMAGE_ANONYMOUS)
		return !image_is_missing(image);
	return !image->bytes.size && image->symbol_owner->kind == IMAGE_KERNEL &&
	       image_has_symbols(image);
}

enum isa image_isa(struct image *image, enum isa guess)
{
	seek_bytes(image);
	if (image->bytes.size < sizeof(Elf32_Ehdr) ||
	    memcmp(image->bytes.data, ELFMAG, SELFMAG) != 0)
		return guess;

	const struct arch *arch = arch_of_machine(
		load_le(image->bytes.data + offsetof(Elf32_Ehdr, e_machine), sizeof(Elf32_Half)));
	return !arch->name || guess == arch->compact_isa ? guess : arch->isa;
}

/* A kcore holds the kernel and its modules alike. Without one, each has only its own symbols. */
static bool belongs_to(const struct symbol_entry *entry, const struct image *image)
{
	if (image->kind == IMAGE_MODULE)
		return entry->module && strcmp(entry->module, image->module) == 0 &&
		       (image->kernel.runs_as_recorded ||
			!image->symbol_owner->kernel.has_running_symbols);
	return !entry->module || image->kernel.is_core;
}

/* ELF symbols are kept by file offset, and the kernel's by address. */
static uint64_t symbol_position(const struct mapping *mapping, uint64_t address)
{
	const struct image *image = mapping->image;
	if (image->kind == IMAGE_MODULE || (image->kind == IMAGE_KERNEL && image->kernel.is_core))
		return address;
	return address - mapping->start + mapping->offset;
}

/* From the module's own file, for when kallsyms does not have it. */
static struct symbol module_symbol(struct image *module, uint64_t address)
{
	struct symbol symbol = {0};

	seek_bytes(module);
	pthread_mutex_lock(&module->lock);
	module->names_wanted = true;
	struct symbol_entry *entry = symbol_table_find(&module->symbols, address);
	if (entry)
		symbol = (struct symbol){symbol_table_name(&module->symbols, entry),
					 address - entry->start, entry->end - entry->start,
					 entry->binding};
	pthread_mutex_unlock(&module->lock);
	return symbol;
}

static struct symbol find_symbol(const struct mapping *mapping, uint64_t address, bool skips_labels)
{
	struct image *owner = mapping->image->symbol_owner;
	uint64_t position = symbol_position(mapping, address);
	struct symbol symbol = {0};

	pthread_mutex_lock(&owner->lock);
	struct symbol_table *table = symbols_of(owner);
	struct symbol_entry *entry = symbol_table_find(table, position);
	if (skips_labels && entry && entry->holder && position < entry->holder->end)
		entry = entry->holder;
	if (entry && belongs_to(entry, mapping->image))
		symbol = (struct symbol){symbol_table_name(table, entry), position - entry->start,
					 entry->end - entry->start, entry->binding};
	pthread_mutex_unlock(&owner->lock);
	if (!symbol.name && mapping->image->kind == IMAGE_MODULE)
		return module_symbol(mapping->image, address);
	return symbol;
}

struct symbol mapping_symbol(const struct mapping *mapping, uint64_t address)
{
	return find_symbol(mapping, address, false);
}

struct symbol mapping_function(const struct mapping *mapping, uint64_t address)
{
	return find_symbol(mapping, address, true);
}

uint64_t mapping_find_symbol(const struct mapping *mapping, const char *name)
{
	struct image *owner = mapping->image->symbol_owner;
	uint64_t address = 0;

	pthread_mutex_lock(&owner->lock);
	struct symbol_entry *entry = symbol_tree_first(symbols_of(owner)->root);
	uint64_t first = symbol_position(mapping, mapping->start);
	for (; entry && !address; entry = symbol_tree_next(entry))
		if (entry->start - first < mapping->end - mapping->start &&
		    strcmp(entry->name, name) == 0)
			address = mapping->start + (entry->start - first);
	pthread_mutex_unlock(&owner->lock);
	return address;
}

uint64_t image_generated_size(const struct image *image)
{
	return image->kind == IMAGE_GENERATED ? image->symbols.root->end : 0;
}

void image_unload(struct image *image)
{
	if (image->owns_bytes)
		file_unmap(&image->bytes);
	kernel_image_free(&image->kernel);
	fetched_code_free(&image->fetched);
	vector_free(&image->attempts);
	vector_free(&image->flaws);
	symbol_table_free(&image->symbols);
	arena_free(&image->arena);
	pthread_mutex_destroy(&image->lock);
}
