#include "record/filter/symbols.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/text.h"
#include "image/kernel/kallsyms.h"

static struct hwt_error *check_kernel_addresses(const struct filter_scope *kernel)
{
	bool has_code = false;
	vector_for_each(symbol, &kernel->symbols.all) {
		if (symbol->is_code && symbol->start)
			return NULL;
		has_code |= symbol->is_code;
	}
	if (!has_code)
		return error_new(HWT_ERROR_FORMAT, "%s lists no kernel functions", kernel->path);
	return error_new(HWT_ERROR_OS,
			 "kernel addresses are restricted: %s has only zeros (run as root, or set "
			 "kernel.kptr_restrict to 0 and kernel.perf_event_paranoid to 1)",
			 kernel->path);
}

struct hwt_error *filter_scope_load(struct filter_scope *scope)
{
	if (scope->is_kernel) {
		struct hwt_error *error = kallsyms_list(scope->path, &scope->symbols);
		return error ? error : check_kernel_addresses(scope);
	}
	struct hwt_error *error = symbol_list_of_file(scope->path, &scope->symbols);
	if (!error && !scope->symbols.all.count)
		return error_new(HWT_ERROR_FORMAT, "%s has no symbols: give an offset and a size",
				 scope->path);
	return error;
}

/* A C++ function goes by its mangled name too, and by its name without the parameters. */
static bool has_name(const struct listed_symbol *symbol, const char *name)
{
	if (!symbol->mangled_name)
		return symbol->is_code && !strcmp(symbol->name, name);
	size_t length = strlen(name);
	return !strcmp(symbol->mangled_name, name) ||
	       (!strncmp(symbol->name, name, length) &&
		(!symbol->name[length] || symbol->name[length] == '('));
}

/* Modules are listed in no order, so the next symbol is not the next line. */
static uint64_t distance_to_next(const struct symbol_list *symbols, uint64_t start)
{
	uint64_t least = 0;
	vector_for_each(symbol, &symbols->all)
		if (symbol->start > start && (!least || symbol->start - start < least))
			least = symbol->start - start;
	return least;
}

static struct hwt_error *ambiguous(const struct filter_scope *scope, const char *name)
{
	const struct symbol_list *symbols = &scope->symbols;
	struct text candidates = {0};
	int count = 0;
	vector_for_each(symbol, &symbols->all) {
		if (!has_name(symbol, name))
			continue;
		count++;
		text_printf(&candidates, "%s#%d at 0x%" PRIx64 " (%s", count > 1 ? ", " : "", count,
			    symbol->start, symbol->is_global ? "global" : "local");
		if (symbol != vector_last(&symbols->all))
			text_printf(&candidates, ", near %s", symbol[1].name);
		text_printf(&candidates, ")");
	}
	struct hwt_error *error =
		candidates.failed
			? error_no_memory()
			: error_new(HWT_ERROR_USAGE,
				    "'%s' is ambiguous in %s: %s; choose one as in '%s #2'", name,
				    scope->path, candidates.data, name);
	text_free(&candidates);
	return error;
}

static struct hwt_error *not_found(const struct filter_scope *scope,
				   const struct filter_place *place, int namesakes)
{
	if (namesakes && place->occurrence == OCCURRENCE_GLOBAL)
		return error_new(HWT_ERROR_USAGE, "no symbol '%s' in %s is global", place->symbol,
				 scope->path);
	if (namesakes)
		return error_new(HWT_ERROR_USAGE, "there is no '%s #%d': %s has %d of that name",
				 place->symbol, place->occurrence, scope->path, namesakes);

	const char *hint = scope->is_kernel ? " (for a program's, add @FILE)" : "";
	if (strpbrk(place->symbol, "@/#"))
		hint = " (put a space between a symbol and '#', '/' or '@')";
	return error_new(HWT_ERROR_USAGE, "symbol '%s' not found among the functions of %s%s",
			 place->symbol, scope->path, hint);
}

static bool is_chosen(const struct listed_symbol *symbol, int number, int occurrence)
{
	if (occurrence == OCCURRENCE_GLOBAL)
		return symbol->is_global;
	return occurrence == OCCURRENCE_ONLY || occurrence == number;
}

struct hwt_error *filter_scope_find(const struct filter_scope *scope,
				    const struct filter_place *place, struct filter_extent *extent)
{
	const struct listed_symbol *found = NULL;
	int namesakes = 0;
	vector_for_each(symbol, &scope->symbols.all) {
		if (!has_name(symbol, place->symbol) ||
		    !is_chosen(symbol, ++namesakes, place->occurrence))
			continue;
		if (found)
			return ambiguous(scope, place->symbol);
		found = symbol;
	}
	if (!found)
		return not_found(scope, place, namesakes);

	extent->start = found->start;
	extent->size = found->size ? found->size : distance_to_next(&scope->symbols, found->start);
	return NULL;
}

struct filter_extent filter_scope_whole_kernel(const struct filter_scope *kernel)
{
	uint64_t lowest = UINT64_MAX, highest = 0;
	vector_for_each(symbol, &kernel->symbols.all) {
		if (symbol->is_code && symbol->start) {
			lowest = MIN(lowest, symbol->start);
			highest = MAX(highest, symbol->start);
		}
	}
	uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
	uint64_t end = (highest + page - 1) / page * page + page;
	return (struct filter_extent){lowest, end - lowest};
}
