/*
 * A session's threads, which run jobs in the order in which they were submitted. The one thread
 * that reads the flow submits them all, and takes up each result in the order that the output
 * needs. So no job waits for another, and nothing depends on which thread ran it.
 *
 * Among few threads, the reader runs jobs too while it waits. Among many it only waits, because all
 * of them would run dry while it was busy with a job.
 */
#pragma once

#include "flow/graph.h"

/* A job's own struct begins with this one. */
struct job {
	/* The graph is the thread's own way into the blocks. The reader is thread 0. */
	void (*run)(struct job *job, struct graph *graph, size_t thread);

	/* The rest is the pool's own, and starts zeroed. */
	enum {
		JOB_IDLE,
		JOB_QUEUED,
		JOB_RUNNING,
	} state;
	struct job *next;
};

struct pool;

/* Threads are started as there is work for them. NULL when memory runs out. */
struct pool *pool_new(struct graph *graph, size_t threads);

/* No job may be left in it. */
void pool_free(struct pool *pool);

/* The most threads that it will have, with the reader. */
size_t pool_size(const struct pool *pool);

bool pool_reader_works(const struct pool *pool);

void pool_submit(struct pool *pool, struct job *job);

bool pool_is_done(struct pool *pool, const struct job *job);

/* Returns once the job has run, or at once if it is not in the pool. */
void pool_finish(struct pool *pool, struct job *job);

/* Takes a job back if no thread has begun it, and says whether it did. */
bool pool_withdraw(struct pool *pool, struct job *job);

/* For a job whose result is no longer wanted. Its memory can then be freed. */
static inline void pool_cancel(struct pool *pool, struct job *job)
{
	if (!pool_withdraw(pool, job))
		pool_finish(pool, job);
}
