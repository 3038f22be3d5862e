#include "base/path.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool path_vformat(char path[PATH_MAX], const char *format, va_list arguments)
{
	int length = vsnprintf(path, PATH_MAX, format, arguments);
	return length >= 0 && length < PATH_MAX;
}

bool path_format(char path[PATH_MAX], const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	bool fits = path_vformat(path, format, arguments);
	va_end(arguments);
	return fits;
}

bool path_is_under(const char *path, const char *directory)
{
	size_t length = strlen(directory);
	return !strncmp(path, directory, length) && path[length] == '/';
}

const char *path_of_temporaries(void)
{
	const char *directory = secure_getenv("TMPDIR");
	return directory && *directory ? directory : P_tmpdir;
}
