#include "analysis/stacks/functions.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>

#define UNKNOWN_PLACE UINT64_MAX

static uint64_t hash_name(const char *name, size_t length)
{
	uint64_t hash = 0xcbf29ce484222325;
	while (length--)
		hash = (hash ^ (uint8_t)*name++) * 0x100000001b3;
	return hash;
}

static struct image *image_of(const struct block *block)
{
	return block->mapping ? block->mapping->image : NULL;
}

/* The same in every process that maps the image. */
static uint64_t place_of(const struct block *block, uint64_t address)
{
	return block->mapping ? address - block->mapping->start + block->mapping->offset : address;
}

static struct function *add(struct functions *functions, const struct block *block, uint64_t place,
			    const char *name)
{
	struct function *function = arena_alloc(&functions->arena, sizeof(*function));
	if (!function || !name || !vector_push(&functions->all, function) ||
	    !table_put(&functions->by_place, (uintptr_t)image_of(block), place, function))
		return NULL;

	*function = (struct function){.index = functions->all.count - 1,
				      .name = name,
				      .image = image_of(block),
				      .mapping = block->mapping,
				      .address = block->address};
	return function;
}

static enum role role_of(const char *name)
{
	static const struct {
		const char *pattern;
		enum role role;
	} roles[] = {

		{".plt*", ROLE_STUB},
		{"_dl_runtime_*", ROLE_RESOLVES},
		{"__x86_indirect_thunk*", ROLE_THUNK},
		{"*_return_thunk", ROLE_THUNK},
		{"__llvm_retpoline_*", ROLE_THUNK},
		{"*setjmp", ROLE_SETS_JUMP},
		{"*getcontext", ROLE_SETS_JUMP},
		{"*longjmp*", ROLE_UNWINDS},
		{"_Unwind_RaiseException", ROLE_UNWINDS},
		{"*restore_core_regs", ROLE_UNWINDS},
		{"*_Unwind_Resume", ROLE_RESUMES_UNWINDING},
		{"__cxa_end_cleanup", ROLE_RESUMES_UNWINDING},
		{"*swapcontext", ROLE_SWITCHES},
		{"*setcontext", ROLE_SWITCHES},
		{"*jump_fcontext", ROLE_SWITCHES},
		{"*[fF]ork", ROLE_FORKS},
		{"*execve", ROLE_EXECS},
		{"*execveat", ROLE_EXECS},
	};

	/* A symbol's version is left out. */
	char plain[64];
	size_t length = strcspn(name, "@");
	if (!strcmp(name + length, "@plt"))
		return ROLE_STUB;
	if (length >= sizeof(plain))
		return ROLE_NONE;
	memcpy(plain, name, length);
	plain[length] = '\0';

	for (size_t i = 0; i < ARRAY_SIZE(roles); i++)
		if (!fnmatch(roles[i].pattern, plain, 0))
			return roles[i].role;
	return ROLE_NONE;
}

static struct function *add_symbol(struct functions *functions, const struct block *block,
				   struct symbol symbol)
{
	uint64_t address = block->address - symbol.offset;
	struct function *function = add(functions, block, place_of(block, address), symbol.name);
	if (!function || !table_put(&functions->by_name, (uintptr_t)function->image,
				    hash_name(symbol.name, strlen(symbol.name)), function))
		return NULL;

	function->address = address;
	function->has_symbol = true;
	function->role = role_of(symbol.name);
	return function;
}

/* A compiler moves a function's rare paths apart, under its name and ".cold". */
static const struct function *find_owner_of_cold_part(const struct functions *functions,
						      const struct block *block, const char *name)
{
	const char *suffix = strstr(name, " [clone .cold");
	if (!suffix)
		suffix = strstr(name, ".cold");
	return suffix ? table_get(&functions->by_name, (uintptr_t)image_of(block),
				  hash_name(name, suffix - name))
		      : NULL;
}

const struct function *functions_holding(struct functions *functions, const struct block *block,
					 bool *is_entry)
{
	struct symbol symbol = block->mapping ? mapping_function(block->mapping, block->address)
					      : (struct symbol){0};
	const struct function *function =
		symbol.name ? find_owner_of_cold_part(functions, block, symbol.name) : NULL;

	*is_entry = symbol.name && !symbol.offset && !function;
	if (function)
		return function;

	uint64_t place =
		symbol.name ? place_of(block, block->address - symbol.offset) : UNKNOWN_PLACE;
	function = table_get(&functions->by_place, (uintptr_t)image_of(block), place);
	if (function)
		return function;
	return symbol.name ? add_symbol(functions, block, symbol)
			   : add(functions, block, place, "[unknown]");
}

static const struct function *find_entered(struct functions *functions, const struct block *block)
{
	uint64_t place = place_of(block, block->address);
	const struct function *function =
		table_get(&functions->by_place, (uintptr_t)image_of(block), place);
	if (function)
		return function;

	char name[sizeof("0x") + 16];
	return add(functions, block, place,
		   arena_string(&functions->arena, name,
				snprintf(name, sizeof(name), "%#" PRIx64, place)));
}

const struct function *functions_entered_at(struct functions *functions, const struct block *block)
{
	if (functions->entered.count <= block->id &&
	    !vector_extend_to(&functions->entered, block->id + (size_t)1))
		return NULL;

	const struct function **function = &functions->entered.items[block->id];
	if (!*function)
		*function = find_entered(functions, block);
	return *function;
}

void functions_free(struct functions *functions)
{
	vector_free(&functions->entered);
	vector_free(&functions->all);
	table_free(&functions->by_place);
	table_free(&functions->by_name);
	arena_free(&functions->arena);
}
