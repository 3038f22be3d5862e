/* Tells the recorder when a thread gets a new name. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "plugin.h"

void names_note_own(void)
{
	struct note note = {.kind = NOTE_RENAME, .renamed.local_tid = gettid()};

	note.renamed.local_pid = getpid();
	if (prctl(PR_GET_NAME, note.renamed.comm) == 0)
		feed_note(&note, 0);
}

void names_begin_thread(void)
{
	int32_t tid = gettid();

	if (plugin.named_threads[tid % NAMED_THREADS] == tid)
		names_note_own();
}

/* 0 unless it is /proc/TID/comm or /proc/PID/task/TID/comm. */
static int32_t thread_named_by(int fd)
{
	char link[32], path[64] = "", *end;

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (readlink(link, path, sizeof(path) - 1) < 0 ||
	    strncmp(path, "/proc/", strlen("/proc/")) != 0)
		return 0;

	const char *task = strstr(path, "/task/");
	long tid = strtol(task ? task + strlen("/task/") : path + strlen("/proc/"), &end, 10);
	return tid > 0 && strcmp(end, "/comm") == 0 ? (int32_t)tid : 0;
}

void names_note_write(int fd, const char *data, size_t size)
{
	struct note note = {.kind = NOTE_RENAME};

	/* pthread_setname_np() refuses a longer name, and most writes are spared the look. */
	if (size >= COMM_SIZE || !(note.renamed.local_tid = thread_named_by(fd)))
		return;
	plugin.named_threads[note.renamed.local_tid % NAMED_THREADS] = note.renamed.local_tid;
	note.renamed.local_pid = getpid();
	memcpy(note.renamed.comm, data, size);
	feed_note(&note, 0);
}
