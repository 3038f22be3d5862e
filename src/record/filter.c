#include "record/filter.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/nearest.h"
#include "base/text.h"
#include "image/kernel/kallsyms.h"
#include "image/symbols/symbol_elf.h"

/* Address filters as the user writes them: ACTION PLACE [/ PLACE] [@FILE], one after another. */

enum {
	/* No `#n` follows the symbol, so it must be the only one of its name. */
	OCCURRENCE_ONLY = -1,
	OCCURRENCE_GLOBAL = 0,
};

struct filter_place {
	/* NULL if the place is a number. */
	const char *symbol;
	/* Which of the symbols of that name, from 1, or one of the above. */
	int occurrence;
	uint64_t number;
};

struct written_filter {
	enum filter_action action;
	struct filter_place from;
	/* A size, or the last symbol of the range. */
	struct filter_place to;
	bool is_range;
	const char *file;
};

typedef VECTOR(struct written_filter) written_filters_t;

#define SEPARATORS " ,"

static const char *const action_names[] = {
	[FILTER_RANGE] = "filter",
	[FILTER_START] = "start",
	[FILTER_STOP] = "stop",
	[FILTER_TRACESTOP] = "tracestop",
};

struct parser {
	const char *rest;
	struct arena *strings;
};

static struct hwt_error *expected(const struct parser *parser, const char *what)
{
	const char *quote = *parser->rest ? "'" : "";
	return error_new(HWT_ERROR_USAGE,
			 "expected %s at %s%s%s (the form is "
			 "filter|start|stop|tracestop SYMBOL|ADDRESS [/ SYMBOL|SIZE] [@FILE])",
			 what, quote, *parser->rest ? parser->rest : "the end", quote);
}

static void skip(struct parser *parser, const char *characters)
{
	parser->rest += strspn(parser->rest, characters);
}

static bool take_mark(struct parser *parser, char mark)
{
	skip(parser, " ");
	bool found = *parser->rest == mark;
	parser->rest += found;
	return found;
}

static struct hwt_error *take_word(struct parser *parser, const char *what, const char **word)
{
	skip(parser, " ");
	size_t length = strcspn(parser->rest, SEPARATORS);
	if (!length)
		return expected(parser, what);
	*word = arena_string(parser->strings, parser->rest, length);
	parser->rest += length;
	return *word ? NULL : error_no_memory();
}

static bool take_number(struct parser *parser, uint64_t most, uint64_t *number)
{
	char *end;
	errno = 0;
	*number = strtoull(parser->rest, &end, 0);
	if (errno || end == parser->rest || *number > most || isalnum((unsigned char)*end))
		return false;
	parser->rest = end;
	return true;
}

/* The action that is the first word of the text, or -1. */
static int action_at(const char *text)
{
	size_t length = strcspn(text, SEPARATORS);

	for (size_t i = 0; i < ARRAY_SIZE(action_names); i++)
		if (strlen(action_names[i]) == length && !memcmp(text, action_names[i], length))
			return (int)i;
	return -1;
}

static struct hwt_error *take_action(struct parser *parser, enum filter_action *action)
{
	int found = action_at(parser->rest);

	if (found < 0) {
		struct nearest nearest =
			nearest_to(parser->rest, strcspn(parser->rest, SEPARATORS));
		for (size_t i = 0; i < ARRAY_SIZE(action_names); i++)
			nearest_consider(&nearest, action_names[i]);
		return nearest_suggest(&nearest, expected(parser, "an action"));
	}
	*action = found;
	parser->rest += strlen(action_names[found]);
	return NULL;
}

static struct hwt_error *take_occurrence(struct parser *parser, int *occurrence)
{
	*occurrence = OCCURRENCE_ONLY;
	if (!take_mark(parser, '#'))
		return NULL;

	uint64_t number = OCCURRENCE_GLOBAL;
	if (!take_mark(parser, 'g') && !take_mark(parser, 'G') &&
	    !take_number(parser, INT_MAX, &number))
		return expected(parser, "a number or 'g' after '#'");
	*occurrence = (int)number;
	return NULL;
}

static struct hwt_error *take_place(struct parser *parser, struct filter_place *place)
{
	skip(parser, " ");
	if (isdigit((unsigned char)*parser->rest))
		return take_number(parser, UINT64_MAX, &place->number)
			       ? NULL
			       : expected(parser, "a number of up to 64 bits");
	if (strspn(parser->rest, "@/#"))
		return expected(parser, "a symbol or a number");
	struct hwt_error *error = take_word(parser, "a symbol or a number", &place->symbol);
	return error ? error : take_occurrence(parser, &place->occurrence);
}

/* A path can have spaces, up to a comma or the next action, but only if that file exists. */
static struct hwt_error *take_file(struct parser *parser, const char **file)
{
	skip(parser, " ");
	const char *end = parser->rest + strcspn(parser->rest, SEPARATORS);
	for (const char *next;
	     *(next = end + strspn(end, " ")) && *next != ',' && action_at(next) < 0;)
		end = next + strcspn(next, SEPARATORS);

	*file = arena_string(parser->strings, parser->rest, end - parser->rest);
	if (!*file || access(*file, F_OK) != 0)
		return take_word(parser, "a file", file);
	parser->rest = end;
	return NULL;
}

static struct hwt_error *take_filter(struct parser *parser, struct written_filter *filter)
{
	struct hwt_error *error = take_action(parser, &filter->action);
	filter->is_range = filter->action == FILTER_RANGE || filter->action == FILTER_TRACESTOP;
	if (!error)
		error = take_place(parser, &filter->from);
	if (!error && take_mark(parser, '/')) {
		filter->is_range = true;
		error = take_place(parser, &filter->to);
	}
	if (!error && take_mark(parser, '@'))
		error = take_file(parser, &filter->file);
	return error;
}

/* The names go into `strings`. */
static struct hwt_error *filters_parse(const char *text, struct arena *strings,
				       written_filters_t *filters)
{
	struct parser parser = {text, strings};
	skip(&parser, SEPARATORS);
	do {
		struct written_filter filter = {0};
		struct hwt_error *error = take_filter(&parser, &filter);
		if (error)
			return error;
		if (!vector_push(filters, filter))
			return error_no_memory();
		skip(&parser, SEPARATORS);
	} while (*parser.rest);
	return NULL;
}

/* Finds what the symbols of an address filter stand for. */

struct filter_extent {
	/* The size is 0 if nothing tells it. */
	uint64_t start, size;
};

/* The symbols of one file, or of the kernel and its modules. */
struct filter_scope {
	/* The file, or the kallsyms. */
	const char *path;
	bool is_kernel;
	struct symbol_list symbols;
};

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

/* Fills `symbols`, which the caller frees in any case. */
static struct hwt_error *filter_scope_load(struct filter_scope *scope)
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

static struct hwt_error *filter_scope_find(const struct filter_scope *scope,
					   const struct filter_place *place,
					   struct filter_extent *extent)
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

/* From the lowest function to a page past the highest, whose size kallsyms does not tell. */
static struct filter_extent filter_scope_whole_kernel(const struct filter_scope *kernel)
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

static bool is_everything(const struct filter_place *place)
{
	return place->symbol && !strcmp(place->symbol, "*");
}

static struct hwt_error *unknown_size(const char *symbol)
{
	return error_new(HWT_ERROR_USAGE,
			 "cannot determine the size of '%s', as no symbol follows it: give a size",
			 symbol);
}

static struct hwt_error *extend_to_symbol(const struct filter_scope *scope,
					  const struct filter_place *last,
					  struct filter_extent *range)
{
	struct filter_extent end = {0};
	struct hwt_error *error = filter_scope_find(scope, last, &end);
	if (error)
		return error;
	if (!end.size)
		return unknown_size(last->symbol);
	if (end.start + end.size <= range->start)
		return error_new(HWT_ERROR_USAGE,
				 "'%s' (0x%" PRIx64 ") comes before the start (0x%" PRIx64 ")",
				 last->symbol, end.start, range->start);
	range->size = end.start + end.size - range->start;
	return NULL;
}

/* `range` comes with the numbers that were written. */
static struct hwt_error *look_up(const struct filter_scope *scope,
				 const struct written_filter *written, struct filter_extent *range)
{
	if (is_everything(&written->from)) {
		*range = filter_scope_whole_kernel(scope);
		return NULL;
	}
	if (written->from.symbol) {
		struct filter_extent first = {0};
		struct hwt_error *error = filter_scope_find(scope, &written->from, &first);
		if (error)
			return error;
		range->start = first.start;
		range->size = range->size ? range->size : first.size;
	}
	if (written->to.symbol)
		return extend_to_symbol(scope, &written->to, range);
	return written->is_range && !range->size ? unknown_size(written->from.symbol) : NULL;
}

static struct hwt_error *resolve_symbols(struct filter_scope scope,
					 const struct written_filter *written,
					 struct filter_extent *range)
{
	if (!written->from.symbol && !written->to.symbol)
		return NULL;
	struct hwt_error *error = filter_scope_load(&scope);
	if (!error)
		error = look_up(&scope, written, range);
	symbol_list_free(&scope.symbols);
	return error;
}

static struct hwt_error *resolve_file(const char *name, struct arena *strings, const char **file,
				      uint64_t *size)
{
	char path[PATH_MAX];
	struct stat status;
	if (!realpath(name, path) || stat(path, &status) != 0)
		return error_os("cannot find %s", name);
	if (!S_ISREG(status.st_mode))
		return error_new(HWT_ERROR_USAGE, "%s is not a regular file", name);
	if (strpbrk(path, " ,\n"))
		return error_new(
			HWT_ERROR_USAGE,
			"the kernel takes no path with a space or a comma, such as '%s'; a hard link to the file will do",
			path);
	*size = (uint64_t)status.st_size;
	*file = arena_string(strings, path, strlen(path));
	return *file ? NULL : error_no_memory();
}

static struct hwt_error *resolve_range(const struct written_filter *written, const char *kallsyms,
				       struct arena *strings, struct address_filter *filter)
{
	struct filter_extent range = {written->from.number, written->to.number};
	struct filter_scope scope = {.path = kallsyms, .is_kernel = !written->file};
	uint64_t file_size = 0;
	if (written->file) {
		struct hwt_error *error =
			resolve_file(written->file, strings, &filter->file, &file_size);
		if (error)
			return error;
		scope.path = filter->file;
	}

	struct hwt_error *error = NULL;
	if (written->file && is_everything(&written->from))
		range.size = file_size;
	else
		error = resolve_symbols(scope, written, &range);
	filter->start = range.start;
	filter->size = written->is_range ? range.size : 0;
	return error;
}

static struct hwt_error *add_filter(const struct written_filter *written, const char *kallsyms,
				    struct address_filters *filters)
{
	struct address_filter filter = {.action = written->action};
	struct hwt_error *error = resolve_range(written, kallsyms, &filters->strings, &filter);
	if (error)
		return error;
	if (filter.action == FILTER_RANGE && !filter.size)
		return error_new(HWT_ERROR_USAGE,
				 "the range at 0x%" PRIx64 " is empty: add '/ SIZE'", filter.start);
	return vector_push(&filters->list, filter) ? NULL : error_no_memory();
}

static struct hwt_error *write_text(const written_filters_t *written,
				    struct address_filters *filters)
{
	struct text text = {0};
	for (size_t i = 0; i < filters->list.count; i++) {
		const struct address_filter *filter = &filters->list.items[i];
		text_printf(&text, "%s%s 0x%" PRIx64, i ? "," : "",
			    action_names[filter->action == FILTER_TRACESTOP ? FILTER_STOP
									    : filter->action],
			    filter->start);
		if (written->items[i].is_range)
			text_printf(&text, "/0x%" PRIx64, filter->size);
		if (filter->file)
			text_printf(&text, "@%s", filter->file);
	}
	filters->text = text.failed ? NULL : arena_string(&filters->strings, text.data, text.size);
	text_free(&text);
	return filters->text ? NULL : error_no_memory();
}

static struct hwt_error *check_count(size_t count, size_t most)
{
	if (count <= most)
		return NULL;
	if (!most)
		return error_new(HWT_ERROR_UNSUPPORTED, "this tracer has no address filters");
	return error_new(HWT_ERROR_USAGE, "too many address filters: %zu, and the tracer has %zu",
			 count, most);
}

struct hwt_error *address_filters_resolve(const char *text, const char *kallsyms, size_t most,
					  struct address_filters *filters)
{
	*filters = (struct address_filters){0};
	written_filters_t written = {0};
	struct hwt_error *error = filters_parse(text, &filters->strings, &written);
	if (!error)
		error = check_count(written.count, most);
	for (size_t i = 0; !error && i < written.count; i++)
		error = add_filter(&written.items[i], kallsyms ? kallsyms : "/proc/kallsyms",
				   filters);
	if (!error)
		error = write_text(&written, filters);
	vector_free(&written);
	return error_wrap(error, "--filter");
}

void address_filters_free(struct address_filters *filters)
{
	vector_free(&filters->list);
	arena_free(&filters->strings);
	filters->text = NULL;
}
