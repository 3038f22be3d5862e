/* Usage: unit-tests [FILE [CASE]]. Runs all cases, or those of the file whose path ends in FILE. */
#include "unit.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct unit_case *cases, **end_of_cases = &cases;

void unit_add(struct unit_case *added)
{
	*end_of_cases = added;
	end_of_cases = &added->next;
}

void unit_fail(const char *file, int line, const char *format, ...)
{
	va_list arguments;

	fprintf(stderr, "%s:%d: ", file, line);
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputc('\n', stderr);
	/* With exit(), a sanitizer would bury this under the leaks of the unfinished case. */
	_Exit(EXIT_FAILURE);
}

void unit_check_equal(const char *file, int line, const char *what, uint64_t actual,
		      uint64_t expected)
{
	if (actual != expected)
		unit_fail(file, line,
			  "%s is %" PRIu64 " (%#" PRIx64 "), not %" PRIu64 " (%#" PRIx64 ")", what,
			  actual, actual, expected, expected);
}

void unit_check_string(const char *file, int line, const char *what, const char *actual,
		       const char *expected)
{
	if (!actual)
		unit_fail(file, line, "%s is NULL, not \"%s\"", what, expected);
	if (strcmp(actual, expected) != 0)
		unit_fail(file, line, "%s is \"%s\", not \"%s\"", what, actual, expected);
}

static bool ends_with(const char *text, const char *end)
{
	return strlen(text) >= strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

int main(int argc, char **argv)
{
	size_t passed = 0;

	for (const struct unit_case *each = cases; each; each = each->next) {
		if ((argc < 2 || ends_with(each->file, argv[1])) &&
		    (argc < 3 || !strcmp(each->name, argv[2]))) {
			each->run();
			passed++;
		}
	}
	printf("%zu passed\n", passed);
	return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
