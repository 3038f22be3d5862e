/* The options that every command that reads a recording shares. */
#include <stddef.h>
#include <sys/stat.h>
#include <unistd.h>

#include "input.h"

/* perf refuses a file of another user's unless it is forced. We never do. */
static struct hwt_error *take_nothing(void *target, const char *argument)
{
	(void)target;
	(void)argument;
	return NULL;
}

const struct cli_option input_options[] = {
	{"input", 'i', "FILE",
	 "perf.data, its directory, an archive, an Arm snapshot,\nor - (default: perf.data)",
	 take_string, offsetof(struct input, path)},
	{"force", 'f', NULL, "for perf's sake: any file that can be read is read", take_nothing, 0},
	{"buffer", 0, "NAME", "the one buffer of an Arm snapshot to read (default: all)",
	 take_string, offsetof(struct input, buffer)},
	{0},
};

static struct hwt_error *take_file(void *target, const char *argument)
{
	struct stat status;

	if (stat(argument, &status) != 0 || access(argument, R_OK) != 0)
		return error_os("cannot open %s", argument);
	if (!S_ISREG(status.st_mode))
		return error_new(HWT_ERROR_USAGE, "%s is not a regular file", argument);
	return take_string(target, argument);
}

const struct cli_option code_options[] = {
	{"symfs", 0, "DIR", "look for binaries under this directory", take_string,
	 offsetof(struct input, search.symfs)},
	{"vmlinux", 'k', "FILE", "the kernel's code, symbols and source lines", take_file,
	 offsetof(struct input, search.vmlinux)},
	{"kallsyms", 0, "FILE", "a copy of the recording machine's /proc/kallsyms", take_file,
	 offsetof(struct input, search.kallsyms)},
	{0},
};

static struct hwt_error *take_ids(void *target, const char *argument)
{
	return id_list_parse(argument, target);
}

struct hwt_error *take_names(void *target, const char *argument)
{
	return name_list_parse(argument, target);
}

const struct cli_option selection_options[] = {
	{"cpu", 'C', "CPU,...", "only these CPUs, as in 0-3,8", take_ids,
	 offsetof(struct selection, cpus)},
	{"pid", 0, "PID,...", "only these processes", take_ids, offsetof(struct selection, pids)},
	{"tid", 0, "TID,...", "only these threads", take_ids, offsetof(struct selection, tids)},
	{"comms", 'c', "NAME,...", "only threads with these names", take_names,
	 offsetof(struct selection, comms)},
	{0},
};

const struct cli_option time_options[] = {
	{"time", 0, "RANGES",
	 "START,STOP in seconds, with spaces between ranges;\nor shares of the trace, as 10%/2 or 0%-10%,90%-100%",
	 take_string, offsetof(struct input, time)},
	{0},
};

const struct cli_option gap_options[] = {
	{"strict", 0, NULL, "exit with status 3 if trace is lost or damaged, or code is missing",
	 take_flag, offsetof(struct input, strict)},
	{0},
};

static struct hwt_error *take_jobs(void *target, const char *argument)
{
	struct hwt_error *error = take_u32(target, argument);
	return error || *(uint32_t *)target ? error : error_new(HWT_ERROR_USAGE, "the least is 1");
}

const struct cli_option work_options[] = {
	{"jobs", 'j', "N", "decode on so many threads (default: all CPUs)", take_jobs,
	 offsetof(struct work_options, jobs)},
	{"chunk-size", 0, "BYTES", "the trace that a thread takes on at a time", take_u64,
	 offsetof(struct work_options, chunk_size)},
	{0},
};
