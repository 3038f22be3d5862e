#include "output/report/formats.h"

#include <inttypes.h>
#include <stdio.h>

void print_line(struct text *line)
{
	while (line->size && line->data[line->size - 1] == ' ')
		line->size--;
	text_puts(line, "\n");
	if (!line->failed)
		fwrite(line->data, 1, line->size, stdout);
	line->size = 0;
}

/* Each unit is a thousand of the one before. */
static struct short_text format_scaled(uint64_t value, const char *const *units, size_t unit_count)
{
	struct short_text result;
	double scaled = (double)value;
	size_t unit = 0;

	for (; scaled >= 999.5 && unit + 1 < unit_count; unit++)
		scaled /= 1000;
	snprintf(result.text, sizeof(result.text), "%.*f%s",
		 unit ? (scaled < 99.95) + (scaled < 9.995) : 0, scaled, units[unit]);
	return result;
}

struct short_text format_time(uint64_t ns)
{
	static const char *const units[] = {"ns", "us", "ms", "s"};
	return format_scaled(ns, units, ARRAY_SIZE(units));
}

struct short_text format_count(uint64_t count)
{
	static const char *const units[] = {"", "k", "M", "G", "T"};
	return format_scaled(count, units, ARRAY_SIZE(units));
}

struct short_text format_window(struct window window)
{
	const uint64_t second = 1000000000;
	struct short_text result;

	snprintf(result.text, sizeof(result.text),
		 "%" PRIu64 ".%09" PRIu64 ",%" PRIu64 ".%09" PRIu64, window.first / second,
		 window.first % second, window.last / second, window.last % second);
	return result;
}
