#include "api/threads.h"

struct known_thread {
	struct hwt_thread shown;
	struct context context;
};

const struct hwt_thread *known_threads_get(struct known_threads *threads,
					   const struct context *context)
{
	const struct task *task = &context->task;
	uint64_t place = (uint64_t)(uint32_t)task->tid << 32 | (uint32_t)context->cpu;
	struct known_thread *thread = table_get(&threads->by_context, task->space, place);
	if (thread && context_equals(&thread->context, context))
		return &thread->shown;

	thread = arena_alloc(&threads->arena, sizeof(*thread));
	if (!thread || !table_put(&threads->by_context, task->space, place, thread))
		return NULL;
	*thread = (struct known_thread){{task->pid, task->tid, context->cpu, task->comm}, *context};
	return &thread->shown;
}

space_t known_thread_space(const struct hwt_thread *thread)
{
	return ((const struct known_thread *)thread)->context.task.space;
}

void known_threads_free(struct known_threads *threads)
{
	table_free(&threads->by_context);
	arena_free(&threads->arena);
}
