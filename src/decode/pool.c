#include "decode/pool.h"

#include "base/thread.h"

enum {
	/* More threads than this would only wait for the reader, and each costs memory. */
	MAX_THREADS = 32,
	/* Up to this many, a reader that only waited would leave too much of the machine idle. */
	FEW_THREADS = 7,
};

struct pool_thread {
	pthread_t id;
	struct pool *pool;
	struct graph *graph;
};

struct pool {
	/* The first is the reader. */
	struct pool_thread threads[MAX_THREADS];
	size_t size, started;

	/* Guards the states of the jobs, and the rest of this. */
	pthread_mutex_t lock;
	pthread_cond_t has_work, has_result;
	struct job *first, **last_link;
	size_t queued, idle;
	/* The job that the reader sleeps for. */
	const struct job *awaited;
	bool is_closing;
};

static void dequeue(struct pool *pool, struct job *job)
{
	struct job **link = &pool->first;

	while (*link != job)
		link = &(*link)->next;
	*link = job->next;
	if (!*link)
		pool->last_link = link;
	pool->queued--;
}

/* With the lock held. */
static void run_job(struct pool_thread *thread, struct job *job)
{
	struct pool *pool = thread->pool;

	dequeue(pool, job);
	job->state = JOB_RUNNING;
	pthread_mutex_unlock(&pool->lock);
	job->run(job, thread->graph, thread - pool->threads);
	pthread_mutex_lock(&pool->lock);
	job->state = JOB_IDLE;
	if (pool->awaited == job)
		pthread_cond_signal(&pool->has_result);
}

static void *run_thread(void *argument)
{
	struct pool_thread *thread = argument;
	struct pool *pool = thread->pool;

	pthread_mutex_lock(&pool->lock);
	while (!pool->is_closing) {
		if (pool->first) {
			run_job(thread, pool->first);
			continue;
		}
		pool->idle++;
		pthread_cond_wait(&pool->has_work, &pool->lock);
		pool->idle--;
	}
	pthread_mutex_unlock(&pool->lock);
	return NULL;
}

/* A thread that cannot be started is no error, as the others then do its work. */
static void start_thread(struct pool *pool)
{
	struct pool_thread *thread = &pool->threads[pool->started];

	*thread = (struct pool_thread){.pool = pool, .graph = graph_share(pool->threads[0].graph)};
	if (thread->graph && thread_start(&thread->id, run_thread, thread)) {
		pool->started++;
	} else {
		graph_free(thread->graph);
		pool->size = pool->started;
	}
}

struct pool *pool_new(struct graph *graph, size_t threads)
{
	struct pool *pool = malloc(sizeof(*pool));
	if (!pool)
		return NULL;

	*pool = (struct pool){
		.threads[0] = {.pool = pool, .graph = graph},
		.size = MIN(threads, MAX_THREADS),
		.started = 1,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.has_work = PTHREAD_COND_INITIALIZER,
		.has_result = PTHREAD_COND_INITIALIZER,
		.last_link = &pool->first,
	};
	return pool;
}

void pool_free(struct pool *pool)
{
	if (!pool)
		return;

	pthread_mutex_lock(&pool->lock);
	pool->is_closing = true;
	pthread_cond_broadcast(&pool->has_work);
	pthread_mutex_unlock(&pool->lock);
	for (size_t i = 1; i < pool->started; i++) {
		pthread_join(pool->threads[i].id, NULL);
		graph_free(pool->threads[i].graph);
	}
	free(pool);
}

size_t pool_size(const struct pool *pool)
{
	return pool->size;
}

bool pool_reader_works(const struct pool *pool)
{
	return pool->size <= FEW_THREADS;
}

void pool_submit(struct pool *pool, struct job *job)
{
	pthread_mutex_lock(&pool->lock);
	job->state = JOB_QUEUED;
	job->next = NULL;
	*pool->last_link = job;
	pool->last_link = &job->next;
	bool lacks_threads = ++pool->queued > pool->idle;
	pthread_mutex_unlock(&pool->lock);

	pthread_cond_signal(&pool->has_work);
	if (lacks_threads && pool->started < pool->size)
		start_thread(pool);
}

bool pool_is_done(struct pool *pool, const struct job *job)
{
	pthread_mutex_lock(&pool->lock);
	bool is_done = job->state == JOB_IDLE;
	pthread_mutex_unlock(&pool->lock);
	return is_done;
}

void pool_finish(struct pool *pool, struct job *job)
{
	pthread_mutex_lock(&pool->lock);
	while (job->state != JOB_IDLE) {
		if (pool->first && pool_reader_works(pool)) {
			run_job(pool->threads, job->state == JOB_QUEUED ? job : pool->first);
			continue;
		}
		pool->awaited = job;
		pthread_cond_wait(&pool->has_result, &pool->lock);
		pool->awaited = NULL;
	}
	pthread_mutex_unlock(&pool->lock);
}

bool pool_withdraw(struct pool *pool, struct job *job)
{
	pthread_mutex_lock(&pool->lock);
	bool is_queued = job->state == JOB_QUEUED;
	if (is_queued) {
		dequeue(pool, job);
		job->state = JOB_IDLE;
	}
	pthread_mutex_unlock(&pool->lock);
	return is_queued;
}
