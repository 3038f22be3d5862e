#include "process/threads.h"

#include "process/layout.h"

#define NONE UINT32_MAX

/* All the threads that had one id, one after the other. */
struct thread {
	/* Of places in `identities`. */
	struct timeline identity;
	struct timeline cpu;
	bool exited;
};

static void *find(const struct table *table, int32_t id)
{
	return table_get(table, (uint32_t)id, 0);
}

static void *find_or_add(struct threads *threads, struct table *table, int32_t id, size_t size)
{
	void *value = find(table, id);
	if (value)
		return value;
	value = arena_alloc(&threads->arena, size);
	return value && table_put(table, (uint32_t)id, 0, value) ? value : NULL;
}

/* Valid until the next identity is made. */
static const struct identity *current(const struct threads *threads, const struct thread *thread)
{
	return &threads->identities.items[timeline_latest(&thread->identity, 0)];
}

static bool identify(struct threads *threads, struct thread *thread, struct identity identity)
{
	return vector_push(&threads->identities, identity) &&
	       timeline_set(&thread->identity, threads->now,
			    (uint32_t)threads->identities.count - 1);
}

/* Gives an id to a new thread, whoever had it before. */
static struct thread *begin(struct threads *threads, int32_t tid, struct identity identity)
{
	struct thread *thread = find_or_add(threads, &threads->by_tid, tid, sizeof(*thread));
	if (!thread || !identity.process || !identify(threads, thread, identity))
		return NULL;
	thread->exited = false;
	return thread;
}

static struct process *new_process(struct threads *threads)
{
	struct process *process = arena_alloc(&threads->arena, sizeof(*process));
	if (process) {
		process->next = threads->processes;
		threads->processes = process;
	}
	return process;
}

/* The process that a new thread belongs to: its own, or else that of its group's leader. */
static struct process *process_for(struct threads *threads, int32_t pid, int32_t tid)
{
	if (pid == tid || pid == -1)
		return new_process(threads);

	struct thread *leader = find(&threads->by_tid, pid);
	if (!leader)
		leader = begin(threads, pid, (struct identity){pid, NULL, new_process(threads)});
	return leader ? current(threads, leader)->process : NULL;
}

static struct thread *begin_nameless(struct threads *threads, int32_t pid, int32_t tid)
{
	return begin(threads, tid, (struct identity){pid, NULL, process_for(threads, pid, tid)});
}

/* The thread that a record names, with whatever the record tells about its process. */
static struct thread *meet(struct threads *threads, int32_t pid, int32_t tid)
{
	struct thread *thread = find(&threads->by_tid, tid);
	if (!thread)
		return begin_nameless(threads, pid, tid);

	struct identity identity = *current(threads, thread);
	if (pid == -1 || pid == identity.pid)
		return thread;
	/* Another process has the id of a dead thread: the FORK record was lost. */
	if (identity.pid != -1)
		return thread->exited ? begin_nameless(threads, pid, tid) : thread;

	identity.pid = pid;
	if (pid != tid)
		identity.process = process_for(threads, pid, tid);
	return identity.process && identify(threads, thread, identity) ? thread : NULL;
}

struct process *threads_process(struct threads *threads, int32_t pid, int32_t tid)
{
	struct thread *thread = meet(threads, pid, tid);
	return thread ? current(threads, thread)->process : NULL;
}

bool threads_rename(struct threads *threads, int32_t pid, int32_t tid, const char *comm)
{
	struct thread *thread = meet(threads, pid, tid);
	if (!thread)
		return false;
	struct identity identity = *current(threads, thread);
	identity.comm = comm;
	return identify(threads, thread, identity);
}

static struct thread *meet_parent(struct threads *threads, int32_t pid, int32_t tid)
{
	struct thread *parent = meet(threads, pid, tid);
	if (parent && current(threads, parent)->pid != pid)
		return begin_nameless(threads, pid, tid);
	return parent;
}

bool threads_fork(struct threads *threads, const struct record *fork)
{
	struct thread *forker = meet_parent(threads, fork->task.parent_pid, fork->task.parent_tid);
	if (!forker)
		return false;
	struct identity parent = *current(threads, forker);
	struct identity child = {fork->task.pid, parent.comm,
				 process_for(threads, fork->task.pid, fork->task.tid)};
	struct thread *thread = begin(threads, fork->task.tid, child);
	if (!thread || !timeline_set(&thread->cpu, threads->now, NONE))
		return false;

	/* The flag marks a process that was running already, whose own mappings follow. */
	if ((fork->misc & PERF_RECORD_MISC_FORK_EXEC) || child.process->layout.changes.count ||
	    child.pid == parent.pid)
		return true;
	return timeline_set(&child.process->layout, threads->now,
			    timeline_latest(&parent.process->layout, LAYOUT_EMPTY));
}

bool threads_run(struct threads *threads, int32_t pid, int32_t tid, int32_t cpu)
{
	struct thread *thread = meet(threads, pid, tid);
	if (!thread || cpu < 0)
		return thread != NULL;
	struct timeline *running = find_or_add(threads, &threads->cpus, cpu, sizeof(*running));
	return running && timeline_set(running, threads->now, (uint32_t)tid) &&
	       timeline_set(&thread->cpu, threads->now, (uint32_t)cpu);
}

bool threads_exit(struct threads *threads, int32_t tid)
{
	struct thread *thread = find(&threads->by_tid, tid);
	if (thread)
		thread->exited = true;

	moment_t *first = find_or_add(threads, &threads->exits, tid, sizeof(*first));
	if (first && !*first)
		*first = threads->now;
	return first;
}

const struct identity *threads_identity(const struct threads *threads, int32_t tid, moment_t moment)
{
	const struct thread *thread = find(&threads->by_tid, tid);
	uint32_t index = thread ? timeline_at(&thread->identity, moment, NONE) : NONE;
	return index == NONE ? NULL : &threads->identities.items[index];
}

int32_t threads_running(const struct threads *threads, int32_t cpu, moment_t moment)
{
	const struct timeline *running = find(&threads->cpus, cpu);
	return running ? (int32_t)timeline_at(running, moment, NONE) : -1;
}

size_t threads_count_switches(const struct threads *threads, int32_t cpu, moment_t moment)
{
	const struct timeline *running = find(&threads->cpus, cpu);
	return running ? timeline_count_changes(running, moment) : 0;
}

int32_t threads_cpu_of(const struct threads *threads, int32_t tid, moment_t moment)
{
	const struct thread *thread = find(&threads->by_tid, tid);
	return thread ? (int32_t)timeline_at(&thread->cpu, moment, NONE) : -1;
}

moment_t threads_first_exit(const struct threads *threads, int32_t tid)
{
	const moment_t *first = tid == -1 ? NULL : find(&threads->exits, tid);
	return first ? *first - 1 : NONE;
}

void threads_free(struct threads *threads)
{
	table_for_each(entry, &threads->by_tid) {
		struct thread *thread = entry->value;
		timeline_free(&thread->identity);
		timeline_free(&thread->cpu);
	}
	table_for_each(entry, &threads->cpus)
		timeline_free(entry->value);
	for (struct process *process = threads->processes; process; process = process->next)
		timeline_free(&process->layout);
	table_free(&threads->by_tid);
	table_free(&threads->cpus);
	table_free(&threads->exits);
	vector_free(&threads->identities);
	arena_free(&threads->arena);
}
