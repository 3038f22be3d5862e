#include "decode/window.h"

#include <string.h>

enum {
	NS_DIGITS = 9
};

static const char blanks[] = " \t";
static const char digits[] = "0123456789";

static void skip_blanks(const char **text)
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
	skip_blanks(text);
	if (!take_char(text, ','))
		return expected("a comma and the range's end", *text);

	if (has_stop(*text)) {
		skip_blanks(text);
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
	skip_blanks(text);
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

	skip_blanks(&text);
	do {
		struct window window;
		struct hwt_error *error = in_shares ? parse_shares(&text, whole, &window)
						    : parse_seconds(&text, origin, &window);
		if (error)
			return error;
		if (!vector_push(windows, window))
			return error_no_memory();
		skip_blanks(&text);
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
