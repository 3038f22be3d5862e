#include "analysis/profile/named_code.h"

/* A cold part goes by its function's name. */
static struct function *add_function(struct named_code *named, const char *name,
				     struct image *image)
{
	struct functions *functions = &named->functions;
	struct function *function = arena_alloc(&functions->arena, sizeof(*function));
	const char *cold = function_name_cold_suffix(name);

	if (cold)
		name = arena_string(&functions->arena, name, cold - name);
	if (!function || !name || !vector_push(&functions->all, function))
		return NULL;
	*function =
		(struct function){.name = name, .image = image, .index = functions->all.count - 1};
	return function;
}

/* Gives the list of matches itself for one that does not match, as a table takes no NULL. */
static const void *judge(struct named_code *named, const char *name, struct image *image)
{
	const struct function *function = add_function(named, name, image);

	if (!function)
		return NULL;
	if (!function_is_named(function, named->name))
		return &named->matches;
	vector_for_each(match, &named->matches)
		if (functions_are_namesakes(*match, function))
			return *match;
	return vector_push(&named->matches, function) ? function : NULL;
}

static const struct function *find_match(struct named_code *named, const char *name,
					 struct image *image)
{
	const void *verdict = table_get(&named->verdicts, (uintptr_t)name, (uintptr_t)image);

	if (!verdict) {
		verdict = judge(named, name, image);
		named->out_of_memory |= !verdict || !table_put(&named->verdicts, (uintptr_t)name,
							       (uintptr_t)image, (void *)verdict);
	}
	return verdict == &named->matches ? NULL : verdict;
}

const struct function *named_code_at(struct named_code *named, const struct mapping *mapping,
				     uint64_t address)
{
	if (!mapping)
		return NULL;

	const char *symbol = mapping_function(mapping, address).name;
	const struct function *match = symbol ? find_match(named, symbol, mapping->image) : NULL;
	for (const struct inlined_call *call =
		     match ? NULL : inlines_find(&named->inlines, mapping, address);
	     call && !match; call = call->caller)
		match = find_match(named, call->name, mapping->image);
	return match;
}

struct hwt_error *named_code_check(const struct named_code *named)
{
	if (named->out_of_memory || named->inlines.out_of_memory)
		return error_no_memory();
	return named->matches.count ? NULL : functions_none_named(&named->functions, named->name);
}

void named_code_free(struct named_code *named)
{
	inlines_free(&named->inlines);
	functions_free(&named->functions);
	table_free(&named->verdicts);
	vector_free(&named->matches);
}
