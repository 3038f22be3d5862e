#include "record/program_files.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "record/emulate/qemu.h"
#include "record/hardware/procfs.h"
#include "writer/perf_binaries.h"

static bool is_same_file(const struct code_place *place, const struct stat *status)
{
	return place->device == status->st_dev && place->inode == status->st_ino;
}

/* Takes over the descriptor. False when memory runs out. */
static bool add_open(program_files *files, const char *path, int fd)
{
	struct stat status;
	bool is_new = fstat(fd, &status) == 0;

	vector_for_each(file, files)
		is_new = is_new && !is_same_file(&file->place, &status);
	if (!is_new) {
		close(fd);
		return true;
	}

	struct program_file file = {strdup(path), fd, {status.st_dev, status.st_ino, 0, ""}};
	snprintf(file.place.file_name, sizeof(file.place.file_name), "%s",
		 path + path_directory_length(path));
	if (file.path && vector_push(files, file))
		return true;
	free(file.path);
	close(fd);
	return false;
}

struct hwt_error *program_files_add(program_files *files, const char *path)
{
	char real[PATH_MAX];
	int fd;

	if (!realpath(path, real))
		return error_os("cannot find %s", path);
	struct hwt_error *error = file_open(real, &fd);
	return error || add_open(files, real, fd) ? error : error_no_memory();
}

struct gatherer {
	program_files *files;
	bool out_of_memory;
};

static void add_mapped(void *context, struct live_task task, const struct written_mapping *mapping)
{
	struct gatherer *gatherer = context;
	const struct mapped_file file = {.pid = task.pid,
					 .start = mapping->start,
					 .size = mapping->size,
					 .major = mapping->major,
					 .minor = mapping->minor,
					 .inode = mapping->inode,
					 .path = mapping->path};
	int fd = mapping->inode ? process_open_file(&file) : -1;

	if (fd >= 0)
		gatherer->out_of_memory |= !add_open(gatherer->files, mapping->path, fd);
}

struct hwt_error *program_files_add_running(program_files *files,
					    const struct record_request *request)
{
	struct gatherer gatherer = {files, false};
	task_list tasks = {0};
	struct hwt_error *error = procfs_find_tasks(request->pids, request->tids, &tasks);
	int32_t last_pid = 0;

	vector_for_each(task, &tasks)
		if (task->pid != last_pid && procfs_visit_mappings(*task, add_mapped, &gatherer))
			last_pid = task->pid;
	vector_free(&tasks);
	if (error || gatherer.out_of_memory)
		return error ? error : error_no_memory();
	return files->count ? NULL
			    : error_new(HWT_ERROR_OS,
					"cannot read what the process has mapped (cure: be its "
					"user, or have CAP_SYS_PTRACE)");
}

static struct hwt_error *identify(const char *command, char path[PATH_MAX], struct program *program)
{
	if (!find_on_path(command, path))
		return error_new(HWT_ERROR_OS, "cannot run %s: it is not on PATH", command);
	return program_identify(path, program) == PROGRAM_UNREADABLE
		       ? error_os("cannot run %s", program->elf)
		       : NULL;
}

struct hwt_error *program_files_add_command(program_files *files, const char *command)
{
	char path[PATH_MAX];
	struct program program = {0};
	struct hwt_error *error = identify(command, path, &program);

	return error ? error : program_files_add(files, program.elf);
}

/* As QEMU does, this takes the file under the root if there is one. */
static const char *under_root(const char *root, const char *path, char joined[PATH_MAX])
{
	return path_format(joined, "%s%s", root, path) && access(joined, F_OK) == 0 ? joined : path;
}

/* Returns the reading end of its standard output, or -1. */
static int start_quietly(char *const *words, pid_t *pid)
{
	posix_spawn_file_actions_t actions;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -1;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	int cause = posix_spawn(pid, words[0], &actions, NULL, words, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	if (!cause)
		return ends[0];
	close(ends[0]);
	errno = cause;
	return -1;
}

/* A line reads "NAME => PATH (0xADDRESS)" or "PATH (0xADDRESS)". The vDSO has no path. */
static void add_listed(program_files *files, FILE *list, const char *root)
{
	char line[2 * PATH_MAX], joined[PATH_MAX];

	while (fgets(line, sizeof(line), list)) {
		char *arrow = strstr(line, " => "), *end = strstr(line, " (0x");
		const char *path = arrow ? arrow + strlen(" => ") : line + strspn(line, " \t");
		if (!end || !strchr(path, '/'))
			continue;
		*end = '\0';
		error_free(program_files_add(files, under_root(root, path, joined)));
	}
}

struct hwt_error *program_files_add_libraries(program_files *files, const char *command,
					      const char *qemu)
{
	char path[PATH_MAX], elf[PATH_MAX], loader[PATH_MAX];
	struct program program = {0};
	struct hwt_error *error = identify(command, path, &program);
	if (error || !*program.loader || !realpath(program.elf, elf))
		return error;

	const char *chosen_root = getenv("QEMU_LD_PREFIX");
	const char *root = !qemu ? "" : chosen_root ? chosen_root : program.sysroot;
	const char *words[] = {
		qemu, "-L", *root ? root : "/", under_root(root, program.loader, loader), "--list",
		elf,  NULL};
	const size_t emulator_words = 3;
	pid_t pid;
	int fd = start_quietly((char *const *)words + (qemu ? 0 : emulator_words), &pid);
	if (fd < 0)
		return error_os("cannot ask %s for the libraries of %s", program.loader, elf);

	FILE *list = fdopen(fd, "r");
	if (list) {
		add_listed(files, list, root);
		fclose(list);
	} else {
		close(fd);
	}
	waitpid(pid, NULL, 0);
	return list ? NULL : error_no_memory();
}

void program_file_reach(const struct program_file *file, char path[PATH_MAX])
{
	struct stat status;

	if (stat(file->path, &status) == 0 && is_same_file(&file->place, &status))
		path_format(path, "%s", file->path);
	else
		path_format(path, "/proc/self/fd/%d", file->fd);
}

void program_files_free(program_files *files)
{
	vector_for_each(file, files) {
		free(file->path);
		close(file->fd);
	}
	vector_free(files);
}
