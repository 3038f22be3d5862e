#include "base/path.h"

#include <ctype.h>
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

int path_directory_length(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? (int)(slash - path) + 1 : 0;
}

static bool is_separator(char letter)
{
	return letter == '/' || letter == '\\';
}

bool path_is_absolute_anywhere(const char *path)
{
	bool has_drive = isalpha((unsigned char)path[0]) && path[1] == ':';
	return is_separator(path[has_drive ? 2 : 0]);
}

const char *path_last_part_anywhere(const char *path)
{
	const char *part = path + strlen(path);
	while (part > path && !is_separator(part[-1]))
		part--;
	return part;
}

const char *path_of_temporaries(void)
{
	const char *directory = secure_getenv("TMPDIR");
	return directory && *directory ? directory : P_tmpdir;
}
