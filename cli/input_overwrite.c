/* Keeps a command from writing over its own input. */
#include <sys/stat.h>
#include <unistd.h>

#include "input.h"

/* `fd` is what "-" stands for. */
static bool identify(const char *path, int fd, struct stat *status)
{
	return (strcmp(path, "-") ? stat(path, status) : fstat(fd, status)) == 0;
}

static bool is_same_file(const struct stat *one, const struct stat *other)
{
	return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

static bool is_within(const char *path, const char *folder)
{
	char *inner = realpath(path, NULL), *outer = realpath(folder, NULL);
	bool within = inner && outer && !strncmp(inner, outer, strlen(outer)) &&
		      inner[strlen(outer)] == '/';

	free(inner);
	free(outer);
	return within;
}

static bool would_replace_input(const char *output, const char *input)
{
	struct stat written, read;

	if (!identify(output, STDOUT_FILENO, &written) || !identify(input, STDIN_FILENO, &read))
		return false;
	if (!S_ISREG(written.st_mode) && !S_ISDIR(written.st_mode))
		return false;
	return is_same_file(&written, &read) || is_within(output, input) ||
	       is_within(input, output);
}

struct hwt_error *input_check_output(const struct input *input, const char *output)
{
	vector_for_each(image, &input->raw.images)
		if (would_replace_input(output, *image))
			return error_new(HWT_ERROR_USAGE, "%s: is a file of --image; name another",
					 output);
	if (!would_replace_input(output, input->path))
		return NULL;
	return error_new(HWT_ERROR_USAGE, "%s: %s the input; name another file", output,
			 is_within(input->path, output) ? "is a folder that holds" : "is");
}
