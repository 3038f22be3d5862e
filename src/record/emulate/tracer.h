/*
 * Works out, from the blocks that one thread visits, what its branches did and where signals and
 * faults broke in. It tells an encoder, as a core tells its trace unit. The recorder has one tracer
 * for each thread, and gives it the chunks of the thread's lane in order.
 */
#pragma once

#include "record/emulate/catalog.h"

enum {
	TRACER_SIGNAL_DEPTH = 32
};

struct tracer {
	const struct catalog *catalog;
	struct encoder *encoder;
	/* The block whose end is not known yet, or NULL while the thread is in the kernel. */
	const struct guest_block *block;
	uint32_t progress;
	/* The encoder has been told that tracing is on. */
	bool is_on;
	/* The state of the start and stop filters, of tracestop, and of --control. */
	bool is_started, is_halted, is_paused;
	/* The program itself calls the handler that comes next. */
	bool is_no_signal;
	/* It is in a system call whose beginning the trace has. */
	bool is_in_traced_call;

	/*
	 * Where the plugin cannot tell at which address a signal came, the outcome of the branch
	 * before it is hidden until the handler returns. That branch is traced as if it came then.
	 * There is an entry, maybe NULL, for each handler that is running.
	 */
	const struct guest_block *postponed[TRACER_SIGNAL_DEPTH];
	unsigned depth;
};

void tracer_init(struct tracer *tracer, const struct catalog *catalog, struct encoder *encoder);

void tracer_take_chunk(struct tracer *tracer, const struct chunk *chunk);

/* The thread is dead, in the middle of this chunk, or is no longer followed if that is NULL. */
void tracer_end(struct tracer *tracer, const struct chunk *unfinished);

/* Has the encoder deliver all that it has. */
void tracer_cut(struct tracer *tracer);

void tracer_pause(struct tracer *tracer, bool paused);
