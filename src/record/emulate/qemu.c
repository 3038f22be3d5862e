#include "record/emulate/qemu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/path.h"
#include "record/emulate/trial.h"

/* The versions of QEMU's plugin API that a build of the plugin declares. See plugin/qemu_api.c. */
static const int declared_apis[] = {PLUGIN_APIS};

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

static bool plugin_path(char path[PATH_MAX], const char *folder, int api)
{
	return path_format(path, "%s/hwtrace-qemu-%d.so", folder, api);
}

/* The plugins are beside the program in a build, and under lib once installed. */
static struct hwt_error *find_private_folder(char folder[PATH_MAX])
{
	static const char *const places[] = {".", "../lib/hwtrace"};
	char own[PATH_MAX] = "", place[PATH_MAX], plugin[PATH_MAX];

	if (readlink("/proc/self/exe", own, sizeof(own) - 1) < 0 || !strchr(own, '/'))
		return error_os("cannot find our own file through /proc");
	*strrchr(own, '/') = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(places); i++)
		if (path_format(place, "%s/%s", own, places[i]) && realpath(place, folder) &&
		    plugin_path(plugin, folder, declared_apis[0]) && access(plugin, F_OK) == 0)
			return NULL;
	return error_new(HWT_ERROR_OS, "the emulation plugin is neither in %s nor in %s", own,
			 place);
}

/* A QEMU refuses all but one of the plugins, so only its complaint about that one tells much. */
static struct hwt_error *try_plugins(enum guest guest, const char *folder,
				     struct emulator *emulator)
{
	struct hwt_error *telling = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(declared_apis); i++) {
		plugin_path(emulator->plugin, folder, declared_apis[i]);
		struct hwt_error *error = trial_run(guest, emulator);
		if (!error) {
			error_free(telling);
			return NULL;
		}
		if (telling && !strstr(telling->message, "API version")) {
			error_free(error);
		} else {
			error_free(telling);
			telling = error;
		}
	}
	return telling;
}

struct hwt_error *qemu_find_emulator(enum guest guest, struct emulator *emulator)
{
	char folder[PATH_MAX], name[32], candidates[2][PATH_MAX];
	*emulator = (struct emulator){0};
	struct hwt_error *error = find_private_folder(folder);
	if (error)
		return error;

	snprintf(name, sizeof(name), "qemu-%s", guest_name(guest));
	if (!find_on_path(name, candidates[0]))
		*candidates[0] = '\0';
	path_format(candidates[1], "%s/qemu/%s", folder, name);

	for (size_t i = 0; i < ARRAY_SIZE(candidates); i++) {
		/* A program can change its folder before it executes another. */
		if (!realpath(candidates[i], emulator->qemu))
			continue;
		error_free(error);
		error = try_plugins(guest, folder, emulator);
		if (!error)
			return NULL;
	}
	*emulator = (struct emulator){0};
	return error ? error : error_new(HWT_ERROR_UNSUPPORTED, "%s is not on PATH", name);
}

struct hwt_error *qemu_find(enum guest guest, struct emulators *emulators)
{
	struct hwt_error *cause = qemu_find_emulator(guest, &emulators->of[guest]);
	if (cause) {
		struct hwt_error *error =
			error_new(HWT_ERROR_UNSUPPORTED, "emulation needs QEMU, but %s; " QEMU_CURE,
				  cause->message);
		error_free(cause);
		return error;
	}

	for (enum guest other = 0; other < GUESTS; other++)
		if (other != guest && guest_is_arm(other) == guest_is_arm(guest))
			error_free(qemu_find_emulator(other, &emulators->of[other]));
	return NULL;
}
