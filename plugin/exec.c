/*
 * At an exec QEMU would run the new program natively, so we start another QEMU in its stead. What
 * cannot be run that way is left to QEMU, and the recorder is told why.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "plugin.h"

/* The last such note counts, unless the call fails or a new QEMU reports. */
static void announce(const char *path, enum untraced_cause cause)
{
	struct {
		struct note note;
		char path[PATH_MAX];
	} message = {.note = {.kind = NOTE_WILL_EXEC, .cause = cause}};

	snprintf(message.path, sizeof(message.path), "%s", path);
	feed_note(&message.note, strlen(message.path) + 1);
}

/* Under QEMU it would have to do without them. */
static bool gains_rights(const char *path)
{
	struct stat file;
	struct statvfs mount;

	if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1 || stat(path, &file) != 0 ||
	    (statvfs(path, &mount) == 0 && mount.f_flag & ST_NOSUID))
		return false;
	return (file.st_mode & S_ISUID && file.st_uid != geteuid()) ||
	       (file.st_mode & S_ISGID && file.st_mode & S_IXGRP && file.st_gid != getegid()) ||
	       (geteuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0);
}

/* QEMU needs a thread, which a process cannot have once its children get a new PID namespace. */
static bool can_make_threads(int proc)
{
	struct stat own, childrens;

	return fstatat(proc, "thread-self/ns/pid", &own, 0) != 0 ||
	       (fstatat(proc, "thread-self/ns/pid_for_children", &childrens, 0) == 0 &&
		own.st_ino == childrens.st_ino);
}

static bool may_use(int folder, const char *path, int mode)
{
	return faccessat(folder, path, mode, AT_EACCESS) == 0;
}

static bool is_within_reach(const struct emulator *emulator)
{
	struct stat root;

	return stat("/", &root) == 0 && root.st_dev == plugin.channel->root.device &&
	       root.st_ino == plugin.channel->root.inode &&
	       may_use(AT_FDCWD, emulator->qemu, X_OK) && may_use(AT_FDCWD, emulator->plugin, R_OK);
}

static void inherit(int fd, bool is_inherited)
{
	fcntl(fd, F_SETFD, is_inherited ? 0 : FD_CLOEXEC);
}

static void execute(const struct launch_request *request)
{
	struct launch launch;

	inherit(request->channel, true);
	inherit(request->door, true);
	if (launch_prepare(&launch, request))
		execve(launch.argv[0], launch.argv, launch.envp);
	launch_free(&launch);
	inherit(request->door, false);
}

/* After the exec there is no way back, so all that the loader will need is checked first. */
static bool can_load(const struct descriptors *files, int proc)
{
	char path[32];

	for (size_t i = 0; i < files->count; i++) {
		snprintf(path, sizeof(path), "self/fd/%d", files->fds[i]);
		if (!may_use(proc, path, i == EMULATOR_LOADER ? X_OK : R_OK))
			return false;
	}
	/* The loader takes no list of libraries from a program whose ids differ. */
	return files->count > EMULATOR_LIBRARIES && getuid() == geteuid() && getgid() == getegid();
}

/*
 * Descriptors have paths only in /proc. Where there is none, the recorder's serves as the current
 * folder until the new plugin has gone back.
 */
static void execute_by_descriptors(struct launch_request request, int proc)
{
	struct descriptors files = reach_emulator(request.program->guest);
	bool has_proc = access("/proc/self/fd", F_OK) == 0;

	request.files = &files;
	request.folder = has_proc ? -1 : open(".", O_PATH);
	for (size_t i = 0; i < files.count; i++)
		inherit(files.fds[i], true);
	if (can_load(&files, proc) && (has_proc || (request.folder >= 0 && fchdir(proc) == 0)))
		execute(&request);

	if (request.folder >= 0 && fchdir(request.folder) == 0)
		close(request.folder);
	descriptors_close(&files);
}

static void launch_program(const struct program *program, const uint64_t arguments[CALL_ARGUMENTS],
			   uint64_t signal_mask)
{
	char **argv = memory_strings(arguments[2]), **envp = memory_strings(arguments[3]);
	int proc = reach_proc();
	struct launch_request request = {
		.emulator = &plugin.channel->emulators.of[program->guest],
		.program = program,
		.argv = argv,
		.envp = envp,
		.signal_mask = &signal_mask,
		.channel = reach_channel(),
		.door = reach_held_door(),
		.folder = -1,
	};

	if (argv && envp && request.channel >= 0 && proc >= 0 && can_make_threads(proc)) {
		if (is_within_reach(request.emulator))
			execute(&request);
		else
			execute_by_descriptors(request, proc);
	}
	if (request.channel >= 0)
		close(request.channel);
	if (proc >= 0)
		close(proc);
	free(argv);
	free(envp);
}

/* Returns only if the program cannot run under QEMU. */
static enum untraced_cause
follow_program(const char *path, const uint64_t arguments[CALL_ARGUMENTS], uint64_t signal_mask)
{
	struct program program;
	enum program_status status = program_identify(path, &program);

	if (status == PROGRAM_UNREADABLE || status == PROGRAM_NOT_EXECUTABLE)
		return UNTRACED_NOT_READABLE;
	if (status != PROGRAM_FOUND || !*plugin.channel->emulators.of[program.guest].qemu)
		return UNTRACED_NO_EMULATOR;
	if (gains_rights(program.elf))
		return UNTRACED_SET_ID;

	announce(path, UNTRACED_NOT_STARTED);
	launch_program(&program, arguments, signal_mask);
	return UNTRACED_OUT_OF_REACH;
}

void exec_follow(const uint64_t arguments[CALL_ARGUMENTS])
{
	char joined[PATH_MAX];
	struct lasting_path lasting;
	uint64_t signal_mask;

	/*
	 * With a signal in hand, QEMU delivers it and then restarts the call. This comes before the
	 * slow part, or a fast timer would have the call restarted for ever.
	 */
	if (!signals_hold(&signal_mask))
		return;

	const char *path = memory_string(arguments[1]);
	if (path)
		path = paths_of_execveat((int)arguments[0], path, (int)arguments[4], joined);
	if (path) {
		paths_hold(path, &lasting);
		announce(lasting.path, follow_program(lasting.path, arguments, signal_mask));
		paths_release(&lasting);
	}
	signals_release(signal_mask);
}
