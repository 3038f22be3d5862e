/* Threads, their names, the processes that they belong to and the CPUs that they run on. */
#pragma once

#include "base/table.h"
#include "process/timeline.h"

struct process {
	/* Of layout_t. */
	struct timeline layout;
	struct process *next;
};

/* What a thread id stood for, for a while. */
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

/* Changes. They create the threads that they name, and give false or NULL if memory runs out. */

MUST_CHECK struct process *threads_process(struct threads *threads, int32_t pid, int32_t tid);
MUST_CHECK bool threads_rename(struct threads *threads, int32_t pid, int32_t tid, const char *comm);
MUST_CHECK bool threads_fork(struct threads *threads, const struct record *fork);
MUST_CHECK bool threads_run(struct threads *threads, int32_t pid, int32_t tid, int32_t cpu);
MUST_CHECK bool threads_exit(struct threads *threads, int32_t tid);

/* Questions. They answer NULL or -1 where no record up to the moment has told. */

const struct identity *threads_identity(const struct threads *threads, int32_t tid,
					moment_t moment);
int32_t threads_running(const struct threads *threads, int32_t cpu, moment_t moment);
int32_t threads_cpu_of(const struct threads *threads, int32_t tid, moment_t moment);

/* How often the CPU has gone over to another thread by the moment. */
size_t threads_count_switches(const struct threads *threads, int32_t cpu, moment_t moment);

/* As history_first_exit(). */
moment_t threads_first_exit(const struct threads *threads, int32_t tid);

void threads_free(struct threads *threads);
