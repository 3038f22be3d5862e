#include "base/facts.h"

#include <stdarg.h>

void fact_label(FILE *out, const char *label)
{
	fprintf(out, "  %-16s ", label);
}

void fact_print(FILE *out, const char *label, const char *format, ...)
{
	fact_label(out, label);
	va_list arguments;
	va_start(arguments, format);
	vfprintf(out, format, arguments);
	va_end(arguments);
	fputc('\n', out);
}

void fact_print_if_known(FILE *out, const char *label, const char *text)
{
	if (text && *text)
		fact_print(out, label, "%s", text);
}
