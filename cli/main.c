/*
 * The program's entry. It prepares the process, parses the options that precede the command's name,
 * runs the command, and turns its error into a message and an exit status.
 */
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/file.h"
#include "base/nearest.h"
#include "base/text.h"
#include "cli.h"
#include "image/locate/locate.h"
#include "options.h"
#include "progress.h"
#include "terminal.h"

/*
 * An input that changes under its mapping can crash us, which take_fault() turns into a message.
 * Reading past its new end raises SIGBUS, and bytes that change after a check can lead to any.
 */
static const int signals[] = {SIGBUS, SIGSEGV, SIGFPE, SIGABRT};
static struct sigaction earlier[NSIG];

/* An output has a name before it is whole only where the file system lacks O_TMPFILE. */
static void remove_unfinished_outputs(void)
{
	enum {
		MOST_DESCRIPTORS = 1024
	};
	char mark[32], link[32], path[PATH_MAX];

	snprintf(mark, sizeof(mark), "/.hwtrace-%d-", getpid());
	for (int fd = STDERR_FILENO + 1; fd < MOST_DESCRIPTORS; fd++) {
		snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
		ssize_t length = readlink(link, path, sizeof(path) - 1);
		path[MAX(length, 0)] = 0;
		if (strstr(path, mark))
			unlink(path);
	}
}

/* This avoids stdio's streams, whose locks another thread can hold. */
static _Noreturn void give_up(const char *name)
{
	static atomic_flag is_ending = ATOMIC_FLAG_INIT;
	char line[PATH_MAX + 128];

	while (atomic_flag_test_and_set(&is_ending))
		pause();
	remove_unfinished_outputs();
	progress_wipe();
	int length =
		snprintf(line, sizeof(line), "hwtrace: %.*s: " FILE_CHANGED "\n", PATH_MAX, name);
	make_printable(line, length);
	ssize_t written = write(STDERR_FILENO, line, length);
	(void)written;
	_exit(EXIT_FAILED);
}

static void take_fault(int number, siginfo_t *fault, void *context)
{
	bool was_sent = fault->si_code <= 0;
	const char *name = file_watch_blame(number == SIGBUS && !was_sent ? fault->si_addr : NULL);

	(void)context;
	if (name)
		give_up(name);
	/* The instruction runs again, and so faults again. */
	sigaction(number, &earlier[number], NULL);
	if (was_sent)
		raise(number);
}

/* Any other fault takes its usual course. */
static void faults_catch(void)
{
	/* Looking for the cause reads the files, which can fault in turn. */
	const struct sigaction action = {.sa_sigaction = take_fault,
					 .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};

	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		if (sigaction(signals[i], NULL, &earlier[signals[i]]) == 0 &&
		    earlier[signals[i]].sa_handler != SIG_IGN)
			sigaction(signals[i], &action, NULL);
}

static const struct command *const commands[] = {
	&record_command,  &script_command,  &stat_command,	   &report_command,
	&explain_command, &diff_command,    &last_command,	   &annotate_command,
	&export_command,  &merge_command,   &dump_command,	   &info_command,
	&inject_command,  &archive_command, &buildid_list_command, &doctor_command,
};

struct main_arguments {
	struct global_options global;
	bool version;
};

static const struct cli_option main_options[] = {
	{"buildid-dir", 0, "DIR", "the cache of binaries by build id (default: ~/.debug)",
	 take_string, offsetof(struct main_arguments, global.build_id_directory)},
	{"version", 'v', NULL, "print the version", take_flag,
	 offsetof(struct main_arguments, version)},
	{0},
};

static struct hwt_error *parse_main_options(int argc, char **argv, struct main_arguments *arguments)
{
	struct text description = {0};
	text_printf(&description, "Records and decodes hardware branch traces.\n\nCommands:");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		text_printf(&description, "\n  %-14s%s", commands[i]->name, commands[i]->summary);

	const struct usage usage = {
		.synopsis = "[OPTIONS] COMMAND [--help] ...",
		.description = description.data,
		.examples = "  hwtrace script --itrace=b\n"
			    "  hwtrace --buildid-dir cache stat -i run.data\n",
		.groups = &(struct option_group){"Options", main_options, arguments},
		.group_count = 1,
		.has_operands = true,
	};
	struct hwt_error *error =
		description.failed ? error_no_memory() : options_parse(&usage, argc, argv);
	text_free(&description);
	return error;
}

static struct hwt_error *run_command(int argc, char **argv, struct global_options *global)
{
	char cache[PATH_MAX];

	struct global_options options = *global;

	options.is_default_directory = !options.build_id_directory;
	if (options.is_default_directory)
		options.build_id_directory = locate_default_cache(cache);

	/* A recorded command is free to rewrite its binaries, and its trace must not be lost. */
	file_watch_start(strcmp(argv[0], record_command.name) ? WATCH_CHANGES : WATCH_FAULTS);
	faults_catch();

	struct nearest nearest = nearest_to(argv[0], strlen(argv[0]));
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(argv[0], commands[i]->name))
			return commands[i]->run(argc, argv, &options);
		nearest_consider(&nearest, commands[i]->name);
	}
	return nearest_suggest(
		&nearest,
		error_new(HWT_ERROR_USAGE, "there is no command '%s' (see --help)", argv[0]));
}

/* Programs that run perf choose what to ask of it by its version. */
static void print_version(const char *program)
{
	const char *slash = strrchr(program, '/');

	if (!strcmp(slash ? slash + 1 : program, "perf"))
		puts("perf version 6.12.hwtrace-" HWTRACE_VERSION);
	else
		puts("hwtrace " HWTRACE_VERSION);
}

static struct hwt_error *run(int argc, char **argv)
{
	struct main_arguments arguments = {0};
	struct hwt_error *error = parse_main_options(argc, argv, &arguments);
	if (error)
		return error;

	if (arguments.version || (optind + 1 == argc && !strcmp(argv[optind], "version"))) {
		print_version(argv[0]);
		return NULL;
	}
	if (optind >= argc)
		return error_new(HWT_ERROR_USAGE, "name a command (see --help)");
	return run_command(argc - optind, argv + optind, &arguments.global);
}

static enum exit_status status_of(const struct hwt_error *error)
{
	if (error->code == ERROR_GAPS)
		return EXIT_GAPS;
	if (error->code == ERROR_OVER_LIMIT)
		return EXIT_OVER_LIMIT;
	return error->code == HWT_ERROR_USAGE ? EXIT_USAGE : EXIT_FAILED;
}

/* Text passes through a large pipe in two thirds of the time. On a file this fails harmlessly. */
static void widen_pipe(void)
{
	enum {
		MOST_WITHOUT_PRIVILEGE = 1 << 20
	};
	fcntl(STDOUT_FILENO, F_SETPIPE_SZ, MOST_WITHOUT_PRIVILEGE);
}

/* glibc reserves 64 MiB for each thread's heap, which would soon use up a `ulimit -v`. */
static void fit_address_space(void)
{
	struct rlimit space;

	if (getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur != RLIM_INFINITY)
		mallopt(M_ARENA_MAX, (int)MIN((space.rlim_cur >> 30) + 1, INT_MAX));
}

/*
 * If a standard stream is closed, a file that we open would get its number, and with it our text.
 * /dev/null takes the place, opened the wrong way round so that using the stream still fails.
 */
static void occupy_closed_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 &&
		    open("/dev/null", (fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) | O_CLOEXEC) < 0)
			return;
}

static void do_nothing(int number)
{
	(void)number;
}

/*
 * With a handler, a write past `ulimit -f` fails like any other. Ignoring the signal would do that
 * too, but a recorded command would inherit it.
 */
static void survive_file_size_limit(void)
{
	if (signal(SIGXFSZ, do_nothing) == SIG_IGN)
		signal(SIGXFSZ, SIG_IGN);
}

int main(int argc, char **argv)
{
	fit_address_space();
	occupy_closed_streams();
	survive_file_size_limit();
	widen_pipe();

	struct hwt_error *error = terminal_guard();
	if (!error)
		error = run(argc, argv);

	/* Whatever else went wrong may have come of this. */
	struct hwt_error *change = file_watch_check();
	if (change) {
		error_free(error);
		error = change;
	}
	if ((!error || error->code != HWT_ERROR_OS) && (fflush(stdout) || ferror(stdout))) {
		error_free(error);
		error = error_os("cannot write the output");
	}
	if (!error)
		return EXIT_DONE;

	enum exit_status status = status_of(error);
	terminal_say("", error->message);
	error_free(error);
	return status;
}
