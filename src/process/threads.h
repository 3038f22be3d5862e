/*
 * Threads, their names, their processes and the CPUs that they run on, over time. For each record
 * of the sideband, the history sets `now` and reports the change. It can then ask about any moment.
 */
#pragma once

#include "base/table.h"
#include "process/timeline.h"

struct process {
	/* Its values are of layout_t. */
	struct timeline layout;
	struct process *next;
};

/* What a thread id stands for during one span of time. */
struct identity {
	/* -1 while no record has told. */
	int32_t pid;
	/* NULL while no record has told. */
	const char *comm;
	struct process *process;
};

/* A zeroed one is empty. */
struct threads {
	struct table by_tid;
	/* A timeline of thread ids for each CPU. */
	struct table cpus;
	/* For each id, the moment after its first exit. */
	struct table exits;
	VECTOR(struct identity) identities;
	struct process *processes;
	struct arena arena;
	/* The moment from which changes hold. */
	moment_t now;
};

/* These report changes, and create the threads that they name. False or NULL means no memory. */

MUST_CHECK struct process *threads_process(struct threads *threads, int32_t pid, int32_t tid);
MUST_CHECK bool threads_rename(struct threads *threads, int32_t pid, int32_t tid, const char *comm);
MUST_CHECK bool threads_fork(struct threads *threads, const struct record *fork);
MUST_CHECK bool threads_run(struct threads *threads, int32_t pid, int32_t tid, int32_t cpu);
MUST_CHECK bool threads_exit(struct threads *threads, int32_t tid);

/* These answer NULL or -1 where no record up to the moment has told. */

const struct identity *threads_identity(const struct threads *threads, int32_t tid,
					moment_t moment);
int32_t threads_running(const struct threads *threads, int32_t cpu, moment_t moment);
int32_t threads_cpu_of(const struct threads *threads, int32_t tid, moment_t moment);

/* How often the CPU has gone over to another thread by the moment. */
size_t threads_count_switches(const struct threads *threads, int32_t cpu, moment_t moment);

/* As history_first_exit(). */
moment_t threads_first_exit(const struct threads *threads, int32_t tid);

void threads_free(struct threads *threads);
