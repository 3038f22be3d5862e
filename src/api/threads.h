/* The threads that events have pointed to. */
#pragma once

#include "base/arena.h"
#include "base/table.h"
#include "flow/flow.h"
#include "hwtrace.h"

/* A zeroed one is empty. */
struct known_threads {
	struct table by_context;
	struct arena arena;
};

/* NULL when memory runs out. */
const struct hwt_thread *known_threads_get(struct known_threads *threads,
					   const struct context *context);

space_t known_thread_space(const struct hwt_thread *thread);

void known_threads_free(struct known_threads *threads);
