#include "input/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/path.h"

struct hwt_error *spool_create(int *spool)
{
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

struct hwt_error *spool_drain(int spool, int source)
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
