#include "input/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"

struct hwt_error *spool_create(int *spool)
{
	*spool = -1;

	const char *directory = path_of_temporaries();
	char *path;
	if (asprintf(&path, "%s/hwtrace-XXXXXX", directory) < 0)
		return error_no_memory();

	struct hwt_error *error = NULL;
	*spool = mkostemp(path, O_CLOEXEC);
	if (*spool < 0)
		error = error_os("cannot make a temporary file in %s (TMPDIR moves it)", directory);
	else
		unlink(path);
	free(path);
	return error;
}

struct hwt_error *spool_write(int spool, struct bytes bytes)
{
	struct reader rest = reader_of(bytes);
	while (rest.left) {
		ssize_t size = write(spool, rest.next, rest.left);
		if (size >= 0)
			read_bytes(&rest, size);
		else if (errno != EINTR)
			return error_os("cannot write a temporary file (TMPDIR moves it)");
	}
	return NULL;
}

static struct hwt_error *drain(int spool, int source)
{
	struct hwt_error *error = NULL;
	while (!error) {
		uint8_t buffer[64 * 1024];
		ssize_t size = read(source, buffer, sizeof(buffer));
		if (!size)
			break;
		if (size > 0)
			error = spool_write(spool, (struct bytes){buffer, size});
		else if (errno != EINTR)
			error = error_os("cannot read it");
	}
	return error;
}

static struct hwt_error *map_stream(int fd, const char *name, struct bytes *contents)
{
	if (isatty(fd))
		return error_new(HWT_ERROR_USAGE,
				 "%s: is a terminal; pipe a recording into it, or name a file",
				 name);

	struct stat status;
	if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && lseek(fd, 0, SEEK_CUR) == 0)
		return file_map_fd(fd, name, contents);

	int spool;
	struct hwt_error *error = spool_create(&spool);
	if (error)
		return error_wrap(error, "%s", name);
	error = error_wrap(drain(spool, fd), "%s", name);
	if (!error)
		error = file_map_fd(spool, name, contents);
	close(spool);
	return error;
}

const char *input_name(const char *path)
{
	return strcmp(path, "-") ? path : "standard input";
}

struct hwt_error *spool_map_input(const char *path, struct bytes *contents)
{
	*contents = (struct bytes){0};
	if (!strcmp(path, "-"))
		return map_stream(STDIN_FILENO, input_name(path), contents);

	struct stat status;
	if (stat(path, &status) < 0 || !S_ISFIFO(status.st_mode))
		return file_map(path, contents);

	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_os("%s", path);
	struct hwt_error *error = map_stream(fd, path, contents);
	close(fd);
	return error;
}
