#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file_watch.h"

struct hwt_error *file_map_fd(int fd, const char *name, struct bytes *contents)
{
	*contents = (struct bytes){0};

	struct stat status;
	if (fstat(fd, &status) < 0)
		return error_os("%s", name);
	if (!S_ISREG(status.st_mode))
		return error_new(HWT_ERROR_FORMAT, "%s: not a regular file", name);
	if (!status.st_size)
		return NULL;

	void *data = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (data == MAP_FAILED)
		return error_os("%s: cannot map it", name);
	*contents = (struct bytes){data, status.st_size};
	if (file_watch_add(fd, name, &status, *contents))
		return NULL;
	file_unmap(contents);
	return error_no_memory();
}

bool file_is_special(const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

struct hwt_error *file_open(const char *path, int *fd)
{
	*fd = -1;
	/* Merely opening a device can have effects. */
	if (file_is_special(path))
		return error_new(HWT_ERROR_FORMAT, "%s: not a regular file", path);

	*fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	return *fd < 0 ? error_os("%s", path) : NULL;
}

struct hwt_error *file_map(const char *path, struct bytes *contents)
{
	*contents = (struct bytes){0};

	int fd;
	struct hwt_error *error = file_open(path, &fd);
	if (error)
		return error;
	error = file_map_fd(fd, path, contents);
	close(fd);
	return error;
}

struct hwt_error *file_read(const char *path, struct text *contents)
{
	const size_t step = 64 << 10;
	int fd;
	struct hwt_error *error = file_open(path, &fd);
	if (error)
		return error;

	ssize_t got = 1;
	while (got > 0 && text_reserve(contents, step))
		if ((got = read(fd, contents->data + contents->size, step)) > 0)
			contents->size += got;
	if (got)
		error = got < 0 ? error_os("cannot read %s", path) : error_no_memory();
	close(fd);
	return error;
}

void file_unmap(struct bytes *contents)
{
	if (contents->size) {
		file_watch_remove(*contents);
		munmap((void *)contents->data, contents->size);
	}
	*contents = (struct bytes){0};
}
