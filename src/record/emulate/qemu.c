#include "record/emulate/qemu.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* The releases whose plugin API is version 1 and has all that we call. */
enum {
	OLDEST_QEMU = 7,
	NEWEST_QEMU = 8
};

bool find_on_path(const char *name, char path[PATH_MAX])
{
	const char *folders = getenv("PATH") ? getenv("PATH") : "/bin:/usr/bin";

	if (strchr(name, '/'))
		return snprintf(path, PATH_MAX, "%s", name) < PATH_MAX;
	for (const char *folder = folders; folder;
	     folder = strchr(folder, ':') ? strchr(folder, ':') + 1 : NULL) {
		int length = (int)strcspn(folder, ":");
		struct stat status;
		if (snprintf(path, PATH_MAX, "%.*s/%s", length ? length : 1, length ? folder : ".",
			     name) < PATH_MAX &&
		    stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0)
			return true;
	}
	return false;
}

/* The first that it prints. Empty if it cannot be run. */
static void read_version_text(const char *qemu, char *text, size_t size)
{
	char *const argv[] = {(char *)qemu, (char *)"--version", NULL};
	posix_spawn_file_actions_t actions;
	int ends[2];
	pid_t pid;

	memset(text, 0, size);
	if (pipe2(ends, O_CLOEXEC) != 0)
		return;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	bool runs = posix_spawn(&pid, qemu, &actions, NULL, argv, environ) == 0;
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	if (runs && read(ends[0], text, size - 1) < 0)
		*text = '\0';
	close(ends[0]);
	if (runs)
		waitpid(pid, NULL, 0);
}

static struct hwt_error *check_version(const char *qemu)
{
	char text[256];
	read_version_text(qemu, text, sizeof(text));

	const char *version = strstr(text, " version ");
	long major = version ? strtol(version + strlen(" version "), NULL, 10) : 0;
	if (!major)
		return error_new(HWT_ERROR_UNSUPPORTED,
				 "%s does not say which version of QEMU it is", qemu);
	if (major < OLDEST_QEMU || major > NEWEST_QEMU)
		return error_new(
			HWT_ERROR_UNSUPPORTED,
			"%s is QEMU %ld, whose plugin API we do not support; emulation needs QEMU %d or %d",
			qemu, major, OLDEST_QEMU, NEWEST_QEMU);
	return NULL;
}

/* It is beside the program in a build, and under lib once installed. */
static struct hwt_error *find_plugin(char path[PATH_MAX])
{
	static const char *const places[] = {"hwtrace-qemu.so", "../lib/hwtrace/hwtrace-qemu.so"};
	char folder[PATH_MAX] = "", candidate[2 * PATH_MAX];

	if (readlink("/proc/self/exe", folder, sizeof(folder) - 1) < 0 || !strchr(folder, '/'))
		return error_os("cannot find our own file through /proc");
	*strrchr(folder, '/') = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		snprintf(candidate, sizeof(candidate), "%s/%s", folder, places[i]);
		if (realpath(candidate, path))
			return NULL;
	}
	return error_new(HWT_ERROR_OS,
			 "the emulation plugin is missing: it is neither %s/%s nor %s", folder,
			 places[0], candidate);
}

/* A program can change its folder before it executes another, so the path must be absolute. */
static bool find_emulator(enum guest guest, char path[PATH_MAX])
{
	char name[32], found[PATH_MAX];

	snprintf(name, sizeof(name), "qemu-%s", guest_name(guest));
	if (find_on_path(name, found) && realpath(found, path))
		return true;
	*path = '\0';
	return false;
}

struct hwt_error *qemu_find(enum guest guest, struct launch_paths *paths)
{
	for (enum guest each = 0; each < GUESTS; each++)
		if (!find_emulator(each, paths->qemu[each]) && each == guest)
			return error_new(
				HWT_ERROR_UNSUPPORTED,
				"emulation needs qemu-%s, which is not on PATH; install the package qemu-user",
				guest_name(guest));

	struct hwt_error *error = check_version(paths->qemu[guest]);
	return error ? error : find_plugin(paths->plugin);
}
