/*
 * The digest that a call tree keeps of excerpts (excerpts.h): what their calls add up to, by
 * function, by binary and by path. call_accounts.c adds those sums to its own as it joins each
 * excerpt.
 */
#pragma once

#include "analysis/stacks/call_paths.h"
#include "analysis/stacks/durations.h"

struct function_sum {
	/* NULL in an excerpt's first, which has the own code of the frame that it is joined to. */
	const struct function *function;
	uint32_t calls, guessed;
	/* Most calls fall between two timestamps, so these are counted without a tally. */
	uint32_t zeros;
	/* The total has the calls that ended, and that no other call in the excerpt was around. */
	struct clocks self, total;

	uint32_t open, binary;
	/* The least duration of a candidate, how many there have been, and the least of the last
	 * few. */
	uint32_t candidates;
	uint64_t bound, quickest;
};

struct binary_sum {
	const struct image *image;
	/* That of one of its functions. */
	uint32_t function;
	uint32_t open;
	struct clocks total;
};

/* So many calls of a function took just this long. */
struct duration_tally {
	uint32_t function, count;
	uint64_t duration;
};

/* A call that was among its function's slowest in the excerpt when it ended. */
struct slow_candidate {
	uint32_t function;
	uint64_t duration, window_start, trace_ns, ended_at;
};

/* Places in the lists of struct call_sums. */
struct sum_places {
	uint32_t functions, binaries, tallies, candidates;
};

struct excerpt_sums {
	struct sum_places first, end;
	/* The self figures have all that ran up to here. */
	struct clocks credited;
	/* NULL without paths. Its self figures are those of the first function_sum. */
	struct call_node *root;
};

/* By a function's id: the least duration that can still be among its slowest. It never falls. */
typedef VECTOR(uint64_t) slow_bounds_t;

enum {
	RECENT_TALLY_BITS = 11
};

struct call_sums {
	struct call_observer observer;
	VECTOR(struct excerpt_sums) excerpts;
	/* The `function` in the others is a place in the first. */
	VECTOR(struct function_sum) functions;
	VECTOR(struct binary_sum) binaries;
	VECTOR(struct duration_tally) tallies;
	VECTOR(struct slow_candidate) candidates;

	/* The rest is for call_sums.c. */
	struct excerpt_sums current;
	bool counts_instructions;
	/* How deep paths go. 0 for none. */
	size_t max_depth;
	struct call_nodes nodes;
	struct call_node *node;
	/* The reader's, and a copy from when the digest was cleared. */
	const slow_bounds_t *true_bounds;
	slow_bounds_t bounds;
	/* Where a function's sum, by its id, and a tally, by a hash, were last put. */
	VECTOR(uint32_t) places;
	uint32_t recent_tallies[1 << RECENT_TALLY_BITS];
};

/* A call's duration is its time, plus its instructions if they count. NULL without memory. */
struct call_observer *call_sums_new(const struct digest_ops *ops, bool counts_instructions,
				    size_t max_depth, const slow_bounds_t *bounds);

/* For struct digest_ops. */
void call_sums_begin(struct call_observer *digest, struct call_thread *thread);
size_t call_sums_end(struct call_observer *digest, struct call_thread *thread);
void call_sums_clear(struct call_observer *digest);
void call_sums_free(struct call_observer *digest);
