#include "common.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/scratch.h"
#include "cli.h"

static const char file_marker[] = "\n==> ";

static _Noreturn void fail(const char *why)
{
	fprintf(stderr, "fuzz: %s\n", why);
	abort();
}

void fuzz_unmet(const char *file, int line, const char *condition)
{
	fprintf(stderr, "fuzz: %s:%d: not true: %s\n", file, line, condition);
	abort();
}

/* Before main(), as a scratch folder must be older than any thread. */
__attribute__((constructor)) static void set_up(void)
{
	unsetenv("DEBUGINFOD_URLS");
	setenv("TMPDIR", fuzz_folder(), 1);
}

const char *fuzz_folder(void)
{
	static struct scratch scratch;

	if (!scratch.path && !fuzz_passed(scratch_open(&scratch)))
		fail("cannot make a temporary folder");
	return scratch.path;
}

const char *fuzz_path(char *path, const char *name)
{
	if (snprintf(path, PATH_MAX, "%s/%s", fuzz_folder(), name) >= PATH_MAX)
		fail("a path is too long");
	return path;
}

void fuzz_write(const char *name, struct bytes contents)
{
	char path[PATH_MAX];

	fuzz_path(path, name);
	for (char *slash = path + strlen(fuzz_folder()); (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(path, 0700);
		*slash = '/';
	}
	/* An input can use one name for a file and for a folder. */
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	if (fd < 0)
		return;
	if (write(fd, contents.data, contents.size) != (ssize_t)contents.size)
		fail("cannot write to the temporary folder");
	close(fd);
}

static int remove_inner(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status;
	(void)type;
	return place->level ? remove(path) : 0;
}

static struct bytes read_until(struct reader *reader, const char *end)
{
	const uint8_t *found =
		reader->left ? memmem(reader->next, reader->left, end, strlen(end)) : NULL;
	struct bytes bytes =
		read_bytes(reader, found ? (size_t)(found - reader->next) : reader->left);

	read_bytes(reader, strlen(end));
	return bytes;
}

void fuzz_write_files(struct bytes input, const char *first_name)
{
	struct reader reader = reader_of(input);

	if (nftw(fuzz_folder(), remove_inner, 16, FTW_DEPTH | FTW_PHYS))
		fail("cannot empty the temporary folder");
	fuzz_write(first_name, read_until(&reader, file_marker));
	while (reader.left) {
		char *name = fuzz_string(read_until(&reader, "\n"));
		struct bytes contents = read_until(&reader, file_marker);

		if (strlen(name) <= NAME_MAX && !strstr(name, ".."))
			fuzz_write(name, contents);
		free(name);
	}
}

char *fuzz_string(struct bytes bytes)
{
	char *string = strndup(bytes.size ? (const char *)bytes.data : "", bytes.size);
	if (!string)
		fail("out of memory");
	return string;
}

bool fuzz_passed(struct hwt_error *error)
{
	if (!error)
		return true;
	if (!*error->message)
		fail("an error has no message");
	fprintf(stderr, "refused: %s\n", error->message);
	error_free(error);
	return false;
}

bool fuzz_run(const struct command *command, const char *const *arguments)
{
	char *argv[32] = {(char *)command->name};
	int argc = 1;

	for (; *arguments; arguments++) {
		if (argc + 1 == ARRAY_SIZE(argv))
			fail("too many arguments");
		argv[argc++] = (char *)*arguments;
	}
	return fuzz_passed(command->run(argc, argv, &(struct global_options){0}));
}

/* seeds.py knows how many these are. */
static const struct use {
	const struct command *command;
	/* Those that have none take no --symfs either. */
	const char *options;
} uses[] = {
	{&info_command, ""},
	{&dump_command, ""},
	{&buildid_list_command, ""},
	{&stat_command, "-j1 --json"},
	{&stat_command, "-j2 --chunk-size=32"},
	{&script_command, "-j1"},
	{&script_command, "-j1 --itrace=i1ibxwpoIe -F+flags,+addr,+insn,+ipc,+srcline,+misc"},
	{&script_command, "-j1 --itrace=i10nsg8l8GL -F+brstacksym,+brstackinsn --deltatime"},
	{&script_command, "-j1 --call-ret-trace --time=10%-60%"},
	{&script_command, "-j1 --itrace=qbed+o"},
	{&script_command, "-j1 --itrace=Zcry -F+dsoff"},
	{&script_command, "-j1 --no-itrace"},
	{&script_command, "-j1 --itrace=e --header --show-mmap-events --show-task-events "
			  "--show-switch-events --show-namespace-events --show-cgroup-events "
			  "--show-lost-events --show-bpf-events --show-text-poke-events"},
	{&report_command, "-j1 --tree"},
	{&report_command, "-j1 --json --group=line --comms=prog"},
	{&report_command, "-j1 --html=/dev/null"},
	{&export_command, "-j1 -o- --format=perfetto"},
	{&export_command, "-j1 -o- --format=counts --shard=1/2"},
	{&inject_command, "--jobs=1 --itrace=i3ibl4"},
	{&archive_command, "-o-"},
};

void fuzz_use_recording(uint8_t choice, const char *input, bool has_symfs)
{
	const struct use *use = &uses[choice % ARRAY_SIZE(uses)];
	char path[PATH_MAX], options[256];
	const char *arguments[24] = {"-i", fuzz_path(path, input)};
	size_t count = 2;

	if (has_symfs && *use->options) {
		arguments[count++] = "--symfs";
		arguments[count++] = fuzz_folder();
	}
	snprintf(options, sizeof(options), "%s", use->options);
	for (char *rest = options; rest && *rest;)
		arguments[count++] = strsep(&rest, " ");
	fuzz_run(use->command, arguments);
}
