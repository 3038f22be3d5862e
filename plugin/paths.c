/*
 * The path that a program gives to exec is opened by a new QEMU, for which some of /proc means
 * something else. This finds a path that still leads to the same file then.
 */
#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "plugin.h"

static char own_program[PATH_MAX];

/* False for a memfd or a deleted file, whose link in /proc names nothing or another file. */
static bool find_name(const char *path, char name[PATH_MAX])
{
	struct stat wanted, found;

	return realpath(path, name) && stat(path, &wanted) == 0 && stat(name, &found) == 0 &&
	       wanted.st_dev == found.st_dev && wanted.st_ino == found.st_ino;
}

void paths_find_own_program(const char *as_typed)
{
	if (!find_name(as_typed, own_program))
		snprintf(own_program, sizeof(own_program), "%s", as_typed);
}

/* NULL if the text does not begin so. */
static const char *after(const char *text, const char *prefix)
{
	return text && !strncmp(text, prefix, strlen(prefix)) ? text + strlen(prefix) : NULL;
}

/* What follows the folder in /proc of this process or of one of its threads, or NULL. */
static const char *own_proc_entry(const char *path)
{
	char by_number[32];

	snprintf(by_number, sizeof(by_number), "/proc/%d/", getpid());
	const char *entry = after(path, "/proc/self/");
	entry = entry ? entry : after(path, "/proc/thread-self/");
	entry = entry ? entry : after(path, by_number);

	const char *thread = after(entry, "task/");
	return thread ? after(thread + strspn(thread, "0123456789"), "/") : entry;
}

/* The descriptor that the path leads through, if an exec closes it. Otherwise -1. */
static int closing_descriptor(const char *path)
{
	const char *number = after(path, "/dev/fd/");

	number = number ? number : after(own_proc_entry(path), "fd/");
	if (!number || !isdigit((unsigned char)*number))
		return -1;

	int fd = (int)strtol(number, NULL, 10);
	return fcntl(fd, F_GETFD) == FD_CLOEXEC ? fd : -1;
}

static bool is_link(int fd, const char *path)
{
	struct stat status;

	return fstatat(fd, path, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(status.st_mode);
}

const char *paths_of_execveat(int fd, const char *path, int flags, char joined[PATH_MAX])
{
	if (flags & ~(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) ||
	    (!*path && !(flags & AT_EMPTY_PATH)) ||
	    (flags & AT_SYMLINK_NOFOLLOW && is_link(fd, path)))
		return NULL;
	if (*path == '/' || fd == AT_FDCWD)
		return path;

	int length = snprintf(joined, PATH_MAX, "/proc/self/fd/%d%s%s", fd, *path ? "/" : "", path);
	return length < PATH_MAX ? joined : NULL;
}

void paths_hold(const char *path, struct lasting_path *lasting)
{
	const char *entry = own_proc_entry(path);

	lasting->path = entry && !strcmp(entry, "exe") ? own_program : path;
	lasting->held_fd = -1;

	int fd = closing_descriptor(lasting->path);
	if (fd < 0)
		return;
	if (find_name(lasting->path, lasting->name))
		lasting->path = lasting->name;
	else if (fcntl(fd, F_SETFD, 0) == 0)
		lasting->held_fd = fd;
}

void paths_release(const struct lasting_path *lasting)
{
	if (lasting->held_fd >= 0)
		fcntl(lasting->held_fd, F_SETFD, FD_CLOEXEC);
}
