#include "decode/selection.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/line_reader.h"
#include "base/path.h"

enum {
	NS_DIGITS = 9
};

static const char blanks[] = " \t";
static const char digits[] = "0123456789";

static void take_blanks(const char **text)
{
	*text += strspn(*text, blanks);
}

static bool take_char(const char **text, char wanted)
{
	bool found = **text == wanted;
	*text += found;
	return found;
}

static struct hwt_error *expected(const char *what, const char *text)
{
	return *text ? error_new(HWT_ERROR_USAGE, "expected %s at '%s'", what, text)
		     : error_new(HWT_ERROR_USAGE, "expected %s at the end", what);
}

/* Reads a decimal number in billionths. Unlike strtod(), it is exact and knows no locale. */
static struct hwt_error *parse_billionths(const char **text, uint64_t *value)
{
	const char *start = *text;
	size_t whole = strspn(start, digits);
	size_t fraction = start[whole] == '.' ? strspn(start + whole + 1, digits) : 0;

	if (!whole && !fraction)
		return expected("a number", start);
	*text += whole + (start[whole] == '.') + fraction;
	if (fraction > NS_DIGITS)
		return error_new(HWT_ERROR_USAGE, "%.*s has more than nine decimals",
				 (int)(*text - start), start);

	*value = 0;
	for (size_t i = 0; i < whole + NS_DIGITS; i++) {
		unsigned digit = i < whole + fraction ? start[i + (i >= whole)] - '0' : 0;
		if (__builtin_mul_overflow(*value, 10, value) ||
		    __builtin_add_overflow(*value, digit, value))
			return error_new(HWT_ERROR_USAGE, "%.*s is too large", (int)(*text - start),
					 start);
	}
	return NULL;
}

/* In "1, 2" the number ends this range, and in "1, 2,3" it begins the next. */
static bool has_stop(const char *text)
{
	const char *number = text + strspn(text, blanks);
	return *number && (number == text || number[strspn(number, "0123456789.")] != ',');
}

static struct hwt_error *parse_seconds(const char **text, uint64_t origin, struct window *window)
{
	*window = (struct window){0};
	struct hwt_error *error = **text == ',' ? NULL : parse_billionths(text, &window->first);
	if (error)
		return error;
	take_blanks(text);
	if (!take_char(text, ','))
		return expected("a comma and the range's end", *text);

	if (has_stop(*text)) {
		take_blanks(text);
		error = parse_billionths(text, &window->last);
	}
	if (!error && **text && !strchr(blanks, **text))
		return expected("a space before another range", *text);
	window->first = add_saturating(window->first, origin);
	/* As in perf, an end of 0 is none. */
	window->last = window->last ? add_saturating(window->last, origin) : UINT64_MAX;
	return error;
}

static struct hwt_error *parse_share(const char **text, double *share)
{
	uint64_t billionths = 0;
	struct hwt_error *error = parse_billionths(text, &billionths);

	*share = (double)billionths / 1e9 / 100;
	return error || take_char(text, '%') ? error : expected("%", *text);
}

static struct hwt_error *parse_slice(const char **text, double size, double *from, double *to)
{
	uint64_t number = 0;
	struct hwt_error *error = parse_billionths(text, &number);

	if (!error && (!number || number % 1000000000 || size <= 0))
		return error_new(HWT_ERROR_USAGE,
				 "slices have a size above 0%%, and whole numbers from 1");
	number /= 1000000000;
	*from = size * (double)(number - 1);
	*to = size * (double)number;
	return error;
}

static uint64_t point_at(struct window whole, double share)
{
	uint64_t length = whole.last - whole.first;
	double offset = share * (double)length + 0.5;

	/* A long span can round up, past its end and past what an integer holds. */
	return offset < (double)length ? whole.first + (uint64_t)offset : whole.last;
}

static struct hwt_error *parse_shares(const char **text, struct window whole, struct window *window)
{
	const double rounding_error = 1e-12;
	double from = 0, to = 0;
	struct hwt_error *error = parse_share(text, &to);

	if (!error && take_char(text, '/')) {
		error = parse_slice(text, to, &from, &to);
	} else if (!error && take_char(text, '-')) {
		from = to;
		error = parse_share(text, &to);
	}
	if (error)
		return error;
	if (MAX(from, to) > 1 + rounding_error)
		return error_new(HWT_ERROR_USAGE, "a range goes past 100%%");

	*window = (struct window){point_at(whole, from), point_at(whole, to)};
	/* So that neighbouring slices do not overlap. */
	window->last -= window->last > window->first && window->last != whole.last;
	take_blanks(text);
	return !**text || take_char(text, ',') ? NULL
					       : expected("a comma before another range", *text);
}

static int compare_windows(const void *left, const void *right)
{
	return COMPARE(((const struct window *)left)->first, ((const struct window *)right)->first);
}

static struct hwt_error *put_in_order(windows_t *windows)
{
	vector_for_each(window, windows)
		if (window->first > window->last)
			return error_new(HWT_ERROR_USAGE,
					 "a range is reversed: it ends before it starts");

	vector_sort(windows, compare_windows);
	for (size_t i = 1; i < windows->count; i++)
		if (windows->items[i].first <= windows->items[i - 1].last)
			return error_new(HWT_ERROR_USAGE,
					 "two ranges overlap (both ends are inside a range)");
	return NULL;
}

struct hwt_error *windows_parse(const char *text, struct window whole, uint64_t origin,
				windows_t *windows)
{
	bool in_shares = strchr(text, '%');

	take_blanks(&text);
	do {
		struct window window;
		struct hwt_error *error = in_shares ? parse_shares(&text, whole, &window)
						    : parse_seconds(&text, origin, &window);
		if (error)
			return error;
		if (!vector_push(windows, window))
			return error_no_memory();
		take_blanks(&text);
	} while (*text);
	return put_in_order(windows);
}

uint64_t windows_overlap(const windows_t *windows, uint64_t from, uint64_t to)
{
	uint64_t sum = 0;

	while (from < to) {
		uint64_t edge = MIN(windows_next_edge(windows, from), to);
		if (windows_hold(windows, from))
			sum += edge - from;
		from = edge;
	}
	return sum;
}

#define FILE_PREFIX "file://"

bool id_list_takes(const id_list *list, int32_t id)
{
	vector_for_each(range, list)
		if (id >= range->first && id <= range->last)
			return true;
	return !list->count;
}

bool name_list_has(const name_list *list, const char *name)
{
	for (size_t i = 0; i < list->count; i++)
		if (!strcmp(list->items[i], name))
			return true;
	return false;
}

bool selection_takes_cpu(const struct selection *selection, int32_t cpu)
{
	return cpu < 0 || id_list_takes(&selection->cpus, cpu);
}

bool selection_takes(const struct selection *selection, const struct context *context)
{
	const struct task *task = &context->task;

	return selection_takes_cpu(selection, context->cpu) &&
	       id_list_takes(&selection->pids, task->pid) &&
	       id_list_takes(&selection->tids, task->tid) &&
	       (!selection->comms.count ||
		(task->comm && name_list_has(&selection->comms, task->comm)));
}

bool name_list_takes_file(const name_list *list, const char *path)
{
	return !list->count || name_list_has(list, path) ||
	       name_list_has(list, path + path_directory_length(path));
}

void name_list_free(name_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->items[i]);
	vector_free(list);
}

void selection_free(struct selection *selection)
{
	vector_free(&selection->cpus);
	vector_free(&selection->pids);
	vector_free(&selection->tids);
	name_list_free(&selection->comms);
}

/* -1 is the id of whatever is unknown. */
static bool read_id(const char **text, int32_t *id)
{
	if (!isdigit((unsigned char)(*text)[**text == '-']))
		return false;

	char *end;
	long long value = strtoll(*text, &end, 10);
	*text = end;
	*id = (int32_t)value;
	return value >= -1 && value <= INT32_MAX;
}

static bool read_range(const char **text, struct id_range *range)
{
	if (!read_id(text, &range->first))
		return false;
	range->last = range->first;
	if (**text != '-')
		return true;
	++*text;
	return read_id(text, &range->last) && range->first <= range->last;
}

struct hwt_error *id_list_parse(const char *text, id_list *list)
{
	list->count = 0;
	do {
		struct id_range range;
		if (!read_range(&text, &range) || (*text && *text != ','))
			return error_new(HWT_ERROR_USAGE,
					 "expected numbers and rising ranges, as in 0-3,8");
		if (!vector_push(list, range))
			return error_no_memory();
	} while (*text++);
	return NULL;
}

static struct hwt_error *add_name(name_list *list, const char *name, size_t length)
{
	char *copy = strndup(name, length);
	if (copy && vector_push(list, copy))
		return NULL;
	free(copy);
	return error_no_memory();
}

static struct hwt_error *add_lines(name_list *list, const char *path)
{
	struct line_reader lines;
	struct hwt_error *error = NULL;

	line_reader_open_any(&lines, path);
	for (const char *line; !error && (line = line_reader_next(&lines));)
		error = add_name(list, line, strlen(line));
	return line_reader_finish(&lines, error);
}

static struct hwt_error *add_item(name_list *list, const char *item, size_t length)
{
	if (strncmp(item, FILE_PREFIX, strlen(FILE_PREFIX)) != 0)
		return add_name(list, item, length);

	char *path = strndup(item + strlen(FILE_PREFIX), length - strlen(FILE_PREFIX));
	struct hwt_error *error = path ? add_lines(list, path) : error_no_memory();
	free(path);
	return error;
}

struct hwt_error *name_list_parse(const char *text, name_list *list)
{
	name_list_free(list);
	while (*(text += strspn(text, ","))) {
		size_t length = strcspn(text, ",");
		struct hwt_error *error = add_item(list, text, length);
		if (error)
			return error;
		text += length;
	}
	return list->count ? NULL : error_new(HWT_ERROR_USAGE, "give at least one name");
}
