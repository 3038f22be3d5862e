/*
 * Builds paths in buffers of PATH_MAX bytes, and takes paths apart. These functions look only at
 * the text, and never at the file system.
 */
#pragma once

#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>

#include "base/compiler.h"

/* Both are false if the result is too long to be a path. */
PRINTF_LIKE(2) bool path_format(char path[PATH_MAX], const char *format, ...);
__attribute__((format(printf, 2, 0))) bool path_vformat(char path[PATH_MAX], const char *format,
							va_list arguments);

/* By their text alone: whether the path begins with the directory and a slash. */
bool path_is_under(const char *path, const char *directory);

/* The length of the part up to and with the last slash. The file's name follows it. */
int path_directory_length(const char *path);

/* For a path from a compiler that may have run on Windows: /x, C:/x, C:\x or \\host\x. */
bool path_is_absolute_anywhere(const char *path);

/* What follows the last slash or backslash of such a path. */
const char *path_last_part_anywhere(const char *path);

/* TMPDIR, or else the system's. */
const char *path_of_temporaries(void);
