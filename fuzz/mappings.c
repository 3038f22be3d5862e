/*
 * Input files are mapped, and AddressSanitizer takes all of a mapping's last page for sound. The
 * fuzzers are linked with these in place of mmap() and munmap(), so that it sees a read past the
 * end.
 */
#include <sys/mman.h>
#include <unistd.h>

void __asan_poison_memory_region(const volatile void *address, size_t size);
void __asan_unpoison_memory_region(const volatile void *address, size_t size);
void *__real_mmap64(void *address, size_t size, int protection, int flags, int fd, off_t offset);
void *__wrap_mmap64(void *address, size_t size, int protection, int flags, int fd, off_t offset);
int __real_munmap(void *address, size_t size);
int __wrap_munmap(void *address, size_t size);

static size_t rest_of_page(size_t size)
{
	return -size % (size_t)getpagesize();
}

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
