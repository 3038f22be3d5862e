/*
 * Preloaded into hwtrace, so that it finds itself on another kernel. What that kernel tells of
 * itself in /proc and /sys lies under the folder OTHER_KERNEL.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#undef _FILE_OFFSET_BITS
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved. */

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static const char *moved(const char *path, char room[PATH_MAX])
{
	static const char *const prefixes[] = {"/proc/kcore", "/proc/kallsyms", "/proc/modules",
					       "/sys/kernel/notes", "/sys/module/"};
	for (size_t i = 0; i < sizeof(prefixes) / sizeof(*prefixes); i++) {
		if (strncmp(path, prefixes[i], strlen(prefixes[i])) == 0) {
			snprintf(room, PATH_MAX, "%s%s", getenv("OTHER_KERNEL"), path);
			return room;
		}
	}
	return path;
}

int open64(const char *path, int flags, ...)
{
	char room[PATH_MAX];
	va_list list;
	va_start(list, flags);
	int mode = va_arg(list, int);
	va_end(list);
	return REAL(open64)(moved(path, room), flags, mode);
}

int stat64(const char *path, struct stat64 *status)
{
	char room[PATH_MAX];
	return REAL(stat64)(moved(path, room), status);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
