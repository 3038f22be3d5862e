#include "writer/process_files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/path.h"

bool process_file_path(char way[PATH_MAX], int32_t pid, const char *path)
{
	if (path_format(way, "/proc/%" PRId32 "/root%s", pid, path) && access(way, R_OK) == 0)
		return true;
	snprintf(way, PATH_MAX, "%s", path);
	return false;
}

struct bytes process_memory(int32_t pid, uint64_t start, uint64_t size)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%" PRId32 "/mem", pid);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return (struct bytes){0};

	void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	bool is_read = copy != MAP_FAILED && pread(fd, copy, size, (off_t)start) == (ssize_t)size;
	close(fd);
	if (copy != MAP_FAILED && !is_read)
		munmap(copy, size);
	return is_read ? (struct bytes){copy, size} : (struct bytes){0};
}
