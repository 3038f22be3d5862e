/*
 * Follows calls on the session's other threads, ahead of the reader.
 *
 * Most calls begin and end within a short piece of flow, and what they add up to does not depend on
 * the frames further out. An excerpt is a row of steps that never reaches those frames. A job takes
 * some batches of a stream, and follows their excerpts on an empty stack, with a digest in the
 * place of the observer. The reader takes the few steps between excerpts itself. It joins each
 * excerpt to the thread's true stack if what the job assumed holds there, and otherwise takes those
 * steps too. So the result never depends on the number of threads.
 */
#pragma once

#include "analysis/stacks/stack.h"
#include "decode/cursor.h"

struct excerpt_job;

/* What the streams of one pass have in common. Set the first three members, and zero the rest. */
struct excerpts {
	struct session *session;
	struct arrivals *arrivals;
	/* A stack with no frames, which tells how to make those of the jobs. */
	const struct stack *model;

	VECTOR(struct excerpt_job *) jobs;
	struct excerpt_job *spare;
	size_t live_streams, jobs_added;
};

/* A cursor whose flow is read ahead and given to jobs. */
struct excerpt_cursor {
	struct cursor cursor;
	/* The reader keeps this count of the steps that it has passed. */
	uint64_t steps_passed;
	/* The count at which it is to call excerpts_join(). */
	uint64_t next_start;

	/* The rest is for excerpts.c. */
	struct excerpts *excerpts;
	struct hwt_error *(*read)(struct cursor *cursor, struct batch *batch);
	struct hwt_error *error;
	bool has_ended;
	uint64_t steps_read;
	/* The last readings of the clock that were read, the latest last. */
	struct mark readings[2];
	/* In the order of their flow. */
	struct excerpt_job *first, *last;
	size_t job_count;
};

/* For a cursor that has just been opened. On one thread, it never comes to an excerpt. */
void excerpts_attach(struct excerpts *excerpts, struct excerpt_cursor *stream);

/* Makes room among the arrivals for the blocks of all batches so far. False without memory. */
bool excerpts_cover_graph(struct excerpts *excerpts);

/* Steps that the stack has taken already, and the thread's instructions after them. */
struct joined {
	uint64_t steps, instructions;
};

/*
 * For a cursor that stands before the step `next_start`, with its stack brought up to time. It
 * joins no steps if no excerpt begins there after all, and moves `next_start` on in any case.
 */
struct joined excerpts_join(struct excerpt_cursor *stream, struct stack *stack);

/* Before the cursors are closed. */
void excerpts_detach(struct excerpt_cursor *stream);
void excerpts_free(struct excerpts *excerpts);
