/* What was there before a recording began, which the kernel does not report: read from /proc. */
#pragma once

#include "base/error.h"
#include "base/vector.h"
#include "writer/perf_records.h"

/* Where the running kernel and its modules have their code, for a trace that includes them. */

struct kernel_code {
	/* The symbol by which a reader tells how far the kernel has been moved, and its address. */
	const char *anchor;
	uint64_t start, end;
};

/* From /proc/kallsyms. */
MUST_CHECK struct hwt_error *kernel_code_read(struct kernel_code *code);

/* Writes the mappings and build ids. `stamp` gives the form of the records' trailer. */
void kernel_code_describe(const struct kernel_code *code, struct perf_writer *writer,
			  const struct sample_id *stamp);

/* --kcore: the kernel's code as it runs, which its own patching has made unlike any file. */

/* Writes kcore, kallsyms and modules into the folder. */
MUST_CHECK struct hwt_error *kcore_copy(const char *folder);

struct live_task {
	int32_t pid, tid;
};

/* Sorted by process, and then by thread. */
typedef VECTOR(struct live_task) task_list;

/* The threads that -p and -t name, each once. Either list of numbers can be NULL. */
MUST_CHECK struct hwt_error *procfs_find_tasks(const char *pids, const char *tids,
					       task_list *tasks);

MUST_CHECK struct hwt_error *procfs_all_tasks(task_list *tasks);

struct process_state {
	bool exists;
	/* Its main thread has begun to exit, or is a zombie. */
	bool is_exiting;
	int32_t threads;
	char name[16];
};

struct process_state procfs_state(int32_t pid);

/* Writes their names and executable mappings. `stamp` gives the form of the records' trailer. */
void procfs_describe_tasks(const task_list *tasks, struct perf_writer *writer,
			   const struct sample_id *stamp);
