/*
 * The path that a program gives to exec is opened by a new QEMU, for which some of /proc means
 * something else. This finds a path that still leads to the same file then.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "plugin.h"

static char own_program[PATH_MAX];

void paths_find_own_program(void)
{
	if (*own_program)
		return;

	char *as_typed = qemu_plugin_path_to_binary();
	if (as_typed && !realpath(as_typed, own_program))
		snprintf(own_program, sizeof(own_program), "%s", as_typed);
	free(as_typed);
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

const char *paths_for_new_qemu(const char *path)
{
	const char *entry = own_proc_entry(path);

	return entry && !strcmp(entry, "exe") ? own_program : path;
}
