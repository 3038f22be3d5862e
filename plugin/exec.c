/*
 * At an exec QEMU would run the new program natively, so we start another QEMU in its stead. What
 * cannot be run that way is left to QEMU, and the recorder is told why.
 */
#include <ctype.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "plugin.h"

/*
 * Carries a thread's signal mask over an exec. When QEMU catches a signal, it blocks nearly all
 * others until the guest has taken that one, and an exec in between would inherit that mask. So
 * none is let in during an exec: it stays pending for the new program, as in the kernel.
 */

/* The C library keeps signal 32 out of every mask that it sets. Only QEMU's handler blocks it. */
static const uint64_t handler_mark = UINT64_C(1) << (32 - 1);

/* Not by sigprocmask(), which would drop the mark. */
static uint64_t swap_mask(uint64_t mask)
{
	uint64_t earlier = 0;

	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &earlier, sizeof(mask));
	return earlier;
}

/* Blocks all, and gives the earlier mask. False, with no change, if QEMU has one to deliver. */
static bool signals_hold(uint64_t *mask)
{
	*mask = swap_mask(UINT64_MAX);
	if (!(*mask & handler_mark))
		return true;
	swap_mask(*mask);
	return false;
}

void signals_begin_program(const char *handed_mask)
{
	uint64_t inherited = swap_mask(UINT64_MAX);

	/* A mark from whoever started us would pass for a signal that QEMU has caught. */
	swap_mask((*handed_mask ? strtoull(handed_mask, NULL, 16) : inherited) & ~handler_mark);
}

/*
 * The path that a program gives to exec is opened by a new QEMU, for which some of /proc means
 * something else. This finds a path that still leads to the same file then.
 */

/* A path that leads to the same file after an exec. It can point into itself. */
struct lasting_path {
	const char *path;
	/* Kept open across the exec, as the only way to a file without a name, or -1. */
	int held_fd;
	char name[PATH_MAX];
};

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

/* What execve would need for the same file. It may use `joined`. NULL if the call must fail. */
static const char *paths_of_execveat(int fd, const char *path, int flags, char joined[PATH_MAX])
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

static void paths_hold(const char *path, struct lasting_path *lasting)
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

/* Says why the program will run untraced, should the call succeed and no new QEMU report. */
static void announce(const char *path, enum untraced_cause cause)
{
	struct {
		struct note note;
		char path[PATH_MAX];
	} message = {.note = {.kind = NOTE_WILL_EXEC, .cause = cause}};

	snprintf(message.path, sizeof(message.path), "%s", path);
	feed_note(&message.note, strlen(message.path) + 1);
}

/* QEMU needs a thread, which a process cannot have once its children get a new PID namespace. */
static bool can_make_threads(int proc)
{
	struct stat own, childrens;

	return fstatat(proc, "thread-self/ns/pid", &own, 0) != 0 ||
	       (fstatat(proc, "thread-self/ns/pid_for_children", &childrens, 0) == 0 &&
		own.st_ino == childrens.st_ino);
}

/*
 * A program that has just changed its user can still have capabilities, which the exec will drop.
 */
static bool may_use(int folder, const char *path, int mode)
{
	return faccessat(folder, path, mode, AT_EACCESS) == 0 &&
	       faccessat(folder, path, mode, 0) == 0;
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

static bool has_emulator(enum guest_id guest)
{
	if (&guests[guest] != plugin.guest) {
		feed_note(&(struct note){.kind = NOTE_NEEDS_EMULATOR, .guest = guest}, 0);
		feed_await_notes();
	}
	return *plugin.channel->emulators.of[guest].qemu;
}

/* Returns only if the program cannot run under QEMU. */
static enum untraced_cause
follow_program(const char *path, const uint64_t arguments[CALL_ARGUMENTS], uint64_t signal_mask)
{
	struct program program;
	enum program_status status = program_identify(path, &program);

	if (status == PROGRAM_UNREADABLE || status == PROGRAM_NOT_EXECUTABLE)
		return UNTRACED_NOT_READABLE;
	if (status != PROGRAM_FOUND || !has_emulator(program.guest))
		return UNTRACED_NO_EMULATOR;
	/* It is left to run natively, as under QEMU it would not get its rights. */
	if (program_gains_rights(&program))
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
		/* The exec has not happened. */
		inherit(lasting.held_fd, false);
	}
	swap_mask(signal_mask);
}
