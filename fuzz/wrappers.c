/* The fuzzers are linked with these in place of the C library's functions. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common.h"

void __asan_poison_memory_region(const volatile void *address, size_t size);
void __asan_unpoison_memory_region(const volatile void *address, size_t size);

#define WRAPPED(type, name, ...)                                                                   \
	type __real_##name(__VA_ARGS__);                                                           \
	type __wrap_##name(__VA_ARGS__)

WRAPPED(void *, mmap64, void *address, size_t size, int protection, int flags, int fd,
	off_t offset);
WRAPPED(int, munmap, void *address, size_t size);
WRAPPED(int, open64, const char *path, int flags, ...);
WRAPPED(pid_t, fork, void);

static size_t rest_of_page(size_t size)
{
	return -size % (size_t)getpagesize();
}

/* AddressSanitizer would take all of a mapped file's last page for sound. */
void *__wrap_mmap64(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
	char *start = __real_mmap64(address, size, protection, flags, fd, offset);

	if (start != MAP_FAILED && fd >= 0)
		__asan_poison_memory_region(start + size, rest_of_page(size));
	return start;
}

int __wrap_munmap(void *address, size_t size)
{
	__asan_unpoison_memory_region((char *)address + size, rest_of_page(size));
	return __real_munmap(address, size);
}

static bool is_ours(const char *path)
{
	const char *folder = fuzz_folder();

	return !strcmp(path, "/dev/null") ||
	       (!strncmp(path, folder, strlen(folder)) && !strstr(path, "/../"));
}

/* Inputs name files, and none outside the target's folder is to be found. */
int __wrap_open64(const char *path, int flags, ...)
{
	va_list rest;
	va_start(rest, flags);
	int mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0;
	va_end(rest);

	if (is_ours(path))
		return __real_open64(path, flags, mode);
	errno = ENOENT;
	return -1;
}

/*
 * Each scratch folder has a process to sweep it, and with a sanitizer's memory a fork takes longer
 * than a run. The first is the target's own folder, and as that holds the others, they go without.
 */
pid_t __wrap_fork(void)
{
	static unsigned forks;
	return forks++ ? INT_MAX : __real_fork();
}
