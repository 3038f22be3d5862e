#include "writer/process_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"

bool process_file_path(char way[PATH_MAX], int32_t pid, const char *path)
{
	if (path_format(way, "/proc/%" PRId32 "/root%s", pid, path) && access(way, R_OK) == 0)
		return true;
	snprintf(way, PATH_MAX, "%s", path);
	return false;
}

/* Devices, and the high bits of inodes, differ between an overlay and the file system under it. */
static bool has_inode_of(const struct mapped_file *file, const struct stat *status)
{
	return S_ISREG(status->st_mode) &&
	       (!file->inode || (uint32_t)status->st_ino == (uint32_t)file->inode);
}

/* A new file often gets the inode of one that was just deleted, but with another generation. */
static int open_if_mapped(const struct mapped_file *file, const char *path)
{
	struct stat status;
	long generation = 0;
	int fd;

	error_free(file_open(path, &fd));
	if (fd < 0)
		return -1;
	if (fstat(fd, &status) == 0 && has_inode_of(file, &status) &&
	    (!file->generation || ioctl(fd, FS_IOC_GETVERSION, &generation) < 0 ||
	     (uint32_t)generation == (uint32_t)file->generation))
		return fd;
	close(fd);
	return -1;
}

/* Such a link begins with the way to the process's root, if that is not ours. */
static bool link_ends_in(const char *link, const char *path, const char *suffix)
{
	char target[PATH_MAX], end[PATH_MAX];
	ssize_t size = readlink(link, target, sizeof(target));

	return path_format(end, "%s%s", path, suffix) && size >= (ssize_t)strlen(end) &&
	       memcmp(target + size - strlen(end), end, strlen(end)) == 0;
}

/* Takes a link of /proc. An inode's number alone could be that of another file system's file. */
static int open_link(const struct mapped_file *file, const char *link)
{
	struct stat status;
	bool is_likely = stat(link, &status) == 0 && has_inode_of(file, &status) &&
			 ((file->inode && status.st_dev == makedev(file->major, file->minor)) ||
			  link_ends_in(link, file->path, "") ||
			  link_ends_in(link, file->path, " (deleted)"));

	return is_likely ? open_if_mapped(file, link) : -1;
}

static int open_among_links(const struct mapped_file *file, const char *folder_name)
{
	char folder[PATH_MAX], link[PATH_MAX];
	DIR *links = path_format(folder, "/proc/%" PRId32 "/%s", file->pid, folder_name)
			     ? opendir(folder)
			     : NULL;
	int fd = -1;

	if (!links)
		return -1;
	for (const struct dirent *entry; fd < 0 && (entry = readdir(links));)
		if (path_format(link, "%s/%s", folder, entry->d_name))
			fd = open_link(file, link);
	closedir(links);
	return fd;
}

/* Anyone who may trace a process can read its links in map_files, but only root can follow them. */
int process_open_file(const struct mapped_file *file)
{
	char way[PATH_MAX], mapping[64], program[32];
	int fd;

	bool is_alive = process_file_path(way, file->pid, file->path);
	if ((fd = open_if_mapped(file, way)) >= 0 ||
	    (is_alive && (fd = open_if_mapped(file, file->path)) >= 0))
		return fd;

	snprintf(mapping, sizeof(mapping), "/proc/%" PRId32 "/map_files/%" PRIx64 "-%" PRIx64,
		 file->pid, file->start, file->start + file->size);
	snprintf(program, sizeof(program), "/proc/%" PRId32 "/exe", file->pid);
	if ((fd = open_link(file, mapping)) >= 0 || (fd = open_link(file, program)) >= 0 ||
	    (fd = open_among_links(file, "fd")) >= 0 ||
	    (fd = open_among_links(file, "map_files")) >= 0)
		return fd;

	/* It still has its path, so only the inode's number misleads, as an overlay's can. */
	if (is_alive && link_ends_in(mapping, file->path, ""))
		error_free(file_open(way, &fd));
	return fd;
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
