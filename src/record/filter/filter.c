#include "record/filter/filter.h"

#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/text.h"
#include "record/filter/symbols.h"

static const char *const kernel_action_names[] = {
	[FILTER_RANGE] = "filter",
	[FILTER_START] = "start",
	[FILTER_STOP] = "stop",
	[FILTER_TRACESTOP] = "stop",
};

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
			    kernel_action_names[filter->action], filter->start);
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
