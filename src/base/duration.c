#include "base/duration.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

/* Each is a thousand times the one before. */
static const char *const units[] = {"ns", "us", "ms", "s"};

const char *duration_parse(const char *text, uint64_t *ns)
{
	uint64_t digits = 0;
	int exponent = 0;
	bool has_point = false;

	if (!isdigit((unsigned char)*text))
		return NULL;
	for (; isdigit((unsigned char)*text) || (*text == '.' && !has_point); text++) {
		if (*text == '.')
			has_point = true;
		else if (__builtin_mul_overflow(digits, 10, &digits) ||
			 __builtin_add_overflow(digits, *text - '0', &digits))
			return NULL;
		else
			exponent -= has_point;
	}

	size_t unit = 0;
	for (; strncmp(text, units[unit], strlen(units[unit])) != 0; exponent += 3)
		if (++unit == ARRAY_SIZE(units))
			return NULL;
	for (; exponent < 0 && digits % 10 == 0; exponent++)
		digits /= 10;
	for (; exponent > 0; exponent--)
		if (__builtin_mul_overflow(digits, 10, &digits))
			return NULL;
	*ns = digits;
	return exponent ? NULL : text + strlen(units[unit]);
}

struct duration_text duration_text(uint64_t ns)
{
	struct duration_text result;
	double scaled = (double)ns;
	size_t unit = 0;

	for (; unit + 1 < ARRAY_SIZE(units) && scaled >= 999.5; unit++)
		scaled /= 1000;
	snprintf(result.text, sizeof(result.text), "%.*f%s",
		 unit ? (scaled < 99.95) + (scaled < 9.995) : 0, scaled, units[unit]);
	return result;
}
