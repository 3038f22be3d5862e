#include "writer/perf_folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/output_file.h"
#include "base/path.h"

static bool is_member(const char *name)
{
	return strcmp(name, "data") == 0 || fnmatch("data.[0-9]*", name, 0) == 0;
}

static bool holds_other_things(const char *path)
{
	DIR *folder = opendir(path);
	if (!folder)
		return false;
	bool found = false;
	for (const struct dirent *entry; !found && (entry = readdir(folder));)
		found = !is_member(entry->d_name) && strcmp(entry->d_name, "kcore_dir") != 0 &&
			strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
	closedir(folder);
	return found;
}

struct hwt_error *perf_folder_check_replaceable(const char *path)
{
	char old[PATH_MAX];
	const char *obstacle = NULL;
	if (holds_other_things(path))
		obstacle = path;
	else if (access(path, F_OK) == 0 && path_format(old, "%s.old", path) &&
		 holds_other_things(old))
		obstacle = old;
	if (!obstacle)
		return NULL;
	return error_new(HWT_ERROR_USAGE, "%s: is a folder, and not a recording", obstacle);
}

/* Removes by name, so that nothing but a recording can be lost. */
static void remove_recording(const char *path)
{
	static const char *const copies[] = {"kcore_dir/kcore", "kcore_dir/kallsyms",
					     "kcore_dir/modules"};
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	if (!folder)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(copies); i++)
		unlinkat(fd, copies[i], 0);
	unlinkat(fd, "kcore_dir", AT_REMOVEDIR);
	for (const struct dirent *entry; (entry = readdir(folder));)
		if (is_member(entry->d_name))
			unlinkat(fd, entry->d_name, 0);
	closedir(folder);
	rmdir(path);
}

void perf_folder_remove_old(const char *path)
{
	char old[PATH_MAX];
	if (access(path, F_OK) == 0 && path_format(old, "%s.old", path))
		remove_recording(old);
}

struct hwt_error *perf_folder_create(struct perf_folder *folder, const char *path)
{
	struct stat status;
	if (strcmp(path, "-") == 0 ||
	    (stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)))
		return error_new(HWT_ERROR_USAGE, "--kcore makes a folder, which %s cannot be",
				 path);

	folder->temporary = output_partial_name(path);
	if (!folder->temporary)
		return error_no_memory();
	if (mkdir(folder->temporary, 0700) < 0) {
		struct hwt_error *error = error_os("%s: cannot create it", path);
		free(folder->temporary);
		folder->temporary = NULL;
		return error;
	}
	if (!path_format(folder->data, "%s/data", folder->temporary) ||
	    !path_format(folder->kcore, "%s/kcore_dir", folder->temporary) ||
	    mkdir(folder->kcore, 0700) < 0)
		return error_os("%s: cannot create it", path);
	return NULL;
}

struct hwt_error *perf_folder_commit(struct perf_folder *folder, const char *path)
{
	struct hwt_error *error = output_keep_old(path);
	if (error)
		return error;
	if (rename(folder->temporary, path) < 0)
		return error_os("%s: cannot create it", path);
	free(folder->temporary);
	folder->temporary = NULL;
	return NULL;
}

void perf_folder_close(struct perf_folder *folder)
{
	if (folder->temporary)
		remove_recording(folder->temporary);
	free(folder->temporary);
	folder->temporary = NULL;
}
