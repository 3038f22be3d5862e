#include "base/file.h"

#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	EDGE_SIZE = 128
};

struct watched_file {
	struct bytes contents;
	struct stat status;
	bool is_standard_input;
	/* They tell a file that grew, as a running program's jitdump does, from a longer one. */
	uint8_t head[EDGE_SIZE], tail[EDGE_SIZE];
	char name[];
};

static struct {
	enum file_watch_mode mode;
	/* Recursive, as its holder reads the files, and so can end up in the handler. */
	pthread_mutex_t lock;
	/* A tree for tsearch(). */
	void *files;
	/* The first that was seen to have changed. It outlives its mapping. */
	const struct watched_file *changed;
} watch = {.lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};

void file_watch_start(enum file_watch_mode mode)
{
	watch.mode = mode;
}

/* Ranges that overlap are equal, so one byte finds its file. */
static int compare_places(const void *one, const void *other)
{
	const struct bytes *a = one, *b = other;
	uintptr_t a_start = (uintptr_t)a->data, b_start = (uintptr_t)b->data;

	return (a_start >= b_start + b->size) - (b_start >= a_start + a->size);
}

static struct watched_file *file_at(const void *address)
{
	struct watched_file **node = (struct watched_file **)tfind(&(struct bytes){address, 1},
								   &watch.files, compare_places);
	return node ? *node : NULL;
}

static bool has_same_edges(const struct watched_file *file)
{
	struct bytes now = file->contents;
	size_t edge = MIN(now.size, EDGE_SIZE);

	return !memcmp(file->head, now.data, edge) &&
	       !memcmp(file->tail, now.data + now.size - edge, edge);
}

static bool has_changed(const struct watched_file *file)
{
	const struct stat *then = &file->status;
	struct stat now;

	/* Deleting a file, or renaming another over it, leaves what is mapped as it was. */
	if ((file->is_standard_input ? fstat(STDIN_FILENO, &now) : stat(file->name, &now)) < 0 ||
	    now.st_dev != then->st_dev || now.st_ino != then->st_ino)
		return false;
	if (now.st_size != then->st_size)
		return now.st_size < then->st_size || !has_same_edges(file);
	return now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
	       now.st_mtim.tv_nsec != then->st_mtim.tv_nsec;
}

/* For file_map() and file_unmap(). Adding fails only when memory runs out. */
static bool file_watch_add(int fd, const char *name, const struct stat *status,
			   struct bytes contents)
{
	if (watch.mode == WATCH_NOTHING)
		return true;
	struct watched_file *file = malloc(sizeof(*file) + strlen(name) + 1);
	if (!file)
		return false;

	*file = (struct watched_file){contents, *status, .is_standard_input = fd == STDIN_FILENO};
	memcpy(file->name, name, strlen(name) + 1);
	size_t edge = MIN(contents.size, EDGE_SIZE);

	pthread_mutex_lock(&watch.lock);
	bool is_added = tsearch(file, &watch.files, compare_places);
	if (is_added) {
		memcpy(file->head, contents.data, edge);
		memcpy(file->tail, contents.data + contents.size - edge, edge);
	} else {
		free(file);
	}
	pthread_mutex_unlock(&watch.lock);
	return is_added;
}

static void examine(const struct watched_file *file)
{
	if (!watch.changed && has_changed(file))
		watch.changed = file;
}

static void file_watch_remove(struct bytes contents)
{
	if (watch.mode == WATCH_NOTHING)
		return;

	pthread_mutex_lock(&watch.lock);
	struct watched_file *file = file_at(contents.data);
	if (file) {
		if (watch.mode == WATCH_CHANGES)
			examine(file);
		tdelete(file, &watch.files, compare_places);
		if (file != watch.changed)
			free(file);
	}
	pthread_mutex_unlock(&watch.lock);
}

static void examine_node(const void *node, VISIT visit, int depth)
{
	(void)depth;
	if (visit == postorder || visit == leaf)
		examine(*(struct watched_file *const *)node);
}

const char *file_watch_blame(const void *address)
{
	pthread_mutex_lock(&watch.lock);
	const struct watched_file *file = address ? file_at(address) : NULL;
	if (!file) {
		twalk(watch.files, examine_node);
		file = watch.changed;
	}
	pthread_mutex_unlock(&watch.lock);
	return file ? file->name : NULL;
}

struct hwt_error *file_watch_check(void)
{
	const char *name = watch.mode == WATCH_CHANGES ? file_watch_blame(NULL) : NULL;
	return name ? error_new(HWT_ERROR_OS, "%s: " FILE_CHANGED, name) : NULL;
}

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

bool file_is_regular(const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 && S_ISREG(status.st_mode);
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
