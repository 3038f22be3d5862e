/*
 * Reads one stream's flow for an output that counts. With windows or a selection it leaves out the
 * rest: the flow then moves to nowhere and back, and its counts of instructions skip the gap.
 */
#pragma once

#include "decode/range_clock.h"
#include "decode/selection.h"
#include "decode/session.h"
#include "flow/flow_writer.h"

struct clip {
	struct session *session;
	size_t stream;
	/* The whole flow, and our place in it. */
	struct batch whole, ahead;
	bool has_ahead;
	const struct block *block;
	unsigned ran;
	struct context context;
	/* The time that `script` would show. */
	uint64_t ns, order;
	/* With windows, it stands in for that until the stream has given a time. */
	uint64_t first_ns;
	struct range_clock clock;

	/* What is passed on. Its block is the current one, less `skipped` first instructions. */
	struct flow_writer flow;
	bool is_inside;
	/* In the last of the flow's own times. */
	uint64_t passed_ns;
	unsigned skipped;
	/* The context changed outside the windows, and has yet to be passed on. */
	bool owes_context;
	struct hwt_error *error;
};

void clip_init(struct clip *clip, struct session *session, size_t stream);

/* An empty batch is the end. */
MUST_CHECK struct hwt_error *clip_next_batch(struct clip *clip, struct batch *batch);

void clip_free(struct clip *clip);
