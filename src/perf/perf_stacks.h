/*
 * Each thread's calls and last branches, kept by perf's rules, for --itrace=g, G, l and L and for
 * the depth of calls. The samplers tell it of every branch, and it then adds the stacks to samples.
 * Where perf keeps none for a protocol, the rules are simply what is true. `report` and `export` do
 * not use these stacks, but those of analysis/stacks.
 */
#pragma once

#include "base/table.h"
#include "input/recording.h"
#include "perf/branch_ring.h"
#include "perf/itrace.h"

struct session;

struct perf_stacks {
	const struct graph *graph;
	struct block_info *block_info;
	const struct itrace *itrace;
	uint64_t kernel_start;
	bool are_true, keeps_calls, ignores_unknown_thread;
	size_t ring_size;

	/* Of struct thread_stacks, by thread and, for the idle task, by CPU. */
	struct table threads;
	struct thread_stacks *recent;
	/* Runs in a row that a ring is yet to get. Of them all it then needs only the end. */
	struct {
		/* NULL if there are none. */
		struct branch_ring *ring;
		struct branch_run run;
		uint64_t flags;
	} backlog;
	uint64_t last_trace_number;
	/* Where the last chain that was asked for is. */
	VECTOR(uint64_t) chain;
	/* Those of the last run. */
	VECTOR(struct call_edge) calls;
	bool out_of_memory;
};

/* A stretch of one stream that has no gap. A thread that turns up in another loses its stacks. */
typedef uint64_t trace_number_t;

struct stack_branch {
	const struct context *context;
	uint64_t from, to;
	/* Of a call or an exception. */
	uint64_t return_address;
	uint32_t flags;
};

void perf_stacks_init(struct perf_stacks *stacks, const struct session *session,
		      struct block_info *block_info, const struct itrace *itrace, bool needs_depth,
		      bool are_true);
void perf_stacks_free(struct perf_stacks *stacks);

static inline bool perf_stacks_in_use(const struct perf_stacks *stacks)
{
	return stacks->keeps_calls || stacks->ring_size;
}

static inline trace_number_t perf_stacks_new_trace(struct perf_stacks *stacks)
{
	return ++stacks->last_trace_number;
}

/* Returns whether the branch counts as leaving a frame. */
bool perf_stacks_take_branch(struct perf_stacks *stacks, trace_number_t trace,
			     const struct stack_branch *branch);
/*
 * Takes all of the run's branches, which have `flags` too, and fills in its `calls`. Its steps must
 * last until perf_stacks_catch_up().
 */
void perf_stacks_take_run(struct perf_stacks *stacks, trace_number_t trace, struct branch_run *run,
			  uint32_t flags);
void perf_stacks_catch_up(struct perf_stacks *stacks);
/* Replaces the thread's calls, outermost first. It keeps them from then on as it changes CPUs. */
void perf_stacks_set_calls(struct perf_stacks *stacks, trace_number_t trace,
			   const struct context *context, const uint64_t *return_addresses,
			   size_t count);
/* For when trace of the thread has been lost. */
void perf_stacks_forget(struct perf_stacks *stacks, const struct context *context);

/* A new thread starts afresh even if its id was in use before. */
void perf_stacks_take_record(struct perf_stacks *stacks, const struct recording *recording,
			     moment_t index);

size_t perf_stacks_depth(struct perf_stacks *stacks, const struct context *context);

/* What these two add lasts until the next call of any function here. */

/* Fills in the depth, and what g and l ask for. */
void perf_stacks_add_to_sample(struct perf_stacks *stacks, struct sample *sample);
/* Gives one of the recording's own samples what G and L ask for, unless it has it already. */
void perf_stacks_add_to_record(struct perf_stacks *stacks, struct record *record);
