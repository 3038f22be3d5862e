#include "record/emulate/qemu.h"

#include <elf.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/path.h"
#include "record/emulate/channel.h"

enum {
	LOAD_ADDRESS = 0x400000,
};

/* The two classes of ELF have the same members in different places. */
#define WRITE_HEADERS(bits, file, guest)                                                           \
	do {                                                                                       \
		struct {                                                                           \
			Elf##bits##_Ehdr header;                                                   \
			Elf##bits##_Phdr segment;                                                  \
		} elf = {{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS##bits,          \
				      ELFDATA2LSB, EV_CURRENT},                                    \
			  .e_type = ET_EXEC,                                                       \
			  .e_machine = (guest)->elf_machine,                                       \
			  .e_version = EV_CURRENT,                                                 \
			  .e_entry = LOAD_ADDRESS + sizeof(elf),                                   \
			  .e_phoff = sizeof(elf.header),                                           \
			  .e_flags = (guest)->elf_flags,                                           \
			  .e_ehsize = sizeof(elf.header),                                          \
			  .e_phentsize = sizeof(elf.segment),                                      \
			  .e_phnum = 1},                                                           \
			 {.p_type = PT_LOAD,                                                       \
			  .p_flags = PF_R | PF_X,                                                  \
			  .p_vaddr = LOAD_ADDRESS,                                                 \
			  .p_filesz = sizeof(elf) + GUEST_EXIT_SIZE,                               \
			  .p_memsz = sizeof(elf) + GUEST_EXIT_SIZE}};                              \
		fwrite(&elf, sizeof(elf), 1, file);                                                \
	} while (0)

/* A file in memory, or NULL. */
static FILE *memory_file(void)
{
	return fdopen(memfd_create("hwtrace-trial", MFD_CLOEXEC), "w+");
}

static bool write_program(FILE *file, const struct guest *guest)
{
	if (guest->word_size == 8)
		WRITE_HEADERS(64, file, guest);
	else
		WRITE_HEADERS(32, file, guest);
	fwrite(guest->exit_code, GUEST_EXIT_SIZE, 1, file);
	return fflush(file) == 0;
}

/* Returns an errno. The user's variables stay out, as QEMU's own are meant for the real program. */
static int run_qemu(enum guest_id guest, const struct channel_end *end, FILE *program, FILE *said)
{
	const char *path = "/proc/self/fd/0";
	const struct program tiny = {.guest = guest, .path = path, .elf = path};
	char *const none[] = {NULL};
	const struct launch_request request = {.emulator = &end->emulators->of[guest],
					       .program = &tiny,
					       .argv = none,
					       .envp = none,
					       .channel = end->fd,
					       .door = -1,
					       .folder = -1};
	posix_spawn_file_actions_t actions;
	struct launch launch;
	pid_t pid;
	int cause = ENOMEM;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, fileno(program), STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, fileno(said), STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, fileno(said), STDERR_FILENO);
	if (launch_prepare(&launch, &request))
		cause = posix_spawn(&pid, launch.argv[0], &actions, NULL, launch.argv, launch.envp);
	if (!cause)
		waitpid(pid, NULL, 0);
	launch_free(&launch);
	posix_spawn_file_actions_destroy(&actions);
	return cause;
}

static bool saw_program(const struct channel *channel)
{
	const struct lane *lane = channel->lanes;
	return lane->head == 1 && lane->chunks->count && lane->chunks->ending == CHUNK_SYSTEM_CALL;
}

static struct hwt_error *complaint(const char *qemu, FILE *said)
{
	char line[512] = "";

	rewind(said);
	if (!fgets(line, sizeof(line), said))
		return error_new(HWT_ERROR_UNSUPPORTED, "%s does not run our plugin", qemu);
	if (strstr(line, "unknown option 'plugin'"))
		return error_new(HWT_ERROR_UNSUPPORTED, "%s was built without plugins", qemu);
	return error_new(HWT_ERROR_UNSUPPORTED, "%s does not run our plugin (%.*s)", qemu,
			 (int)strcspn(line, "\n"), line);
}

static struct hwt_error *observe(enum guest_id guest, struct emulator *emulator,
				 const struct channel_end *end, FILE *program, FILE *said)
{
	end->channel->is_trial = true;
	errno = run_qemu(guest, end, program, said);
	if (errno)
		return error_os("cannot run %s", emulator->qemu);
	if (!saw_program(end->channel))
		return complaint(emulator->qemu, said);
	*emulator = end->channel->emulators.of[guest];
	return NULL;
}

/* Runs the tiny program, and lists the emulator's files. The error is QEMU's complaint. */
static struct hwt_error *trial_run(enum guest_id guest, struct emulator *emulator)
{
	struct emulators emulators = {0};
	struct channel_end end = {0};
	FILE *program = memory_file(), *said = memory_file();

	emulators.of[guest] = *emulator;
	struct hwt_error *error = program && said && write_program(program, &guests[guest])
					  ? channel_open(&end, &emulators)
					  : error_os("cannot make a program to try QEMU with");
	if (!error && end.channel)
		error = observe(guest, emulator, &end, program, said);

	channel_close(&end);
	if (program)
		fclose(program);
	if (said)
		fclose(said);
	return error;
}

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
static struct hwt_error *try_plugins(enum guest_id guest, const char *folder,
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

struct hwt_error *qemu_find_emulator(enum guest_id guest, struct emulator *emulator)
{
	char folder[PATH_MAX], name[32], candidates[2][PATH_MAX];
	*emulator = (struct emulator){0};
	struct hwt_error *error = find_private_folder(folder);
	if (error)
		return error;

	snprintf(name, sizeof(name), "qemu-%s", guests[guest].name);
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

struct hwt_error *qemu_require_emulator(enum guest_id guest, struct emulator *emulator)
{
	struct hwt_error *cause = qemu_find_emulator(guest, emulator);
	if (!cause)
		return NULL;

	struct hwt_error *error = error_new(
		HWT_ERROR_UNSUPPORTED, "emulation needs QEMU, but %s; " QEMU_CURE, cause->message);
	error_free(cause);
	return error;
}
