/*
 * Makes perf's samples from one stream's flow. It can stop before any sample whose time has reached
 * a limit, and go on from there, which is how the streams are merged.
 */
#pragma once

#include "flow/period.h"
#include "flow/sample.h"
#include "flow/session.h"

struct sampler {
	struct session *session;
	const struct itrace *itrace;
	struct sink *sink;
	size_t stream;
	uint32_t branch_filter;

	struct batch batch;
	size_t next_step, next_mark;
	bool finished;

	const struct block *block;
	/* How many of its instructions have been played, and the address of the next. */
	unsigned played;
	uint64_t ip;

	struct context context;
	uint32_t mode_flags;
	/* The time of the last sample, and the latest that the flow has given. */
	struct trace_time now, marked;
	uint64_t limit;

	struct period period;
	struct sample_detail details[SAMPLE_MAX_DETAILS];
	size_t detail_count;
};

void sampler_init(struct sampler *sampler, struct session *session, size_t stream,
		  const struct itrace *itrace, struct sink *sink);
void sampler_free(struct sampler *sampler);

/* Gives the sink the samples whose order is below `limit`. `now` is then that of the next one. */
MUST_CHECK struct hwt_error *sampler_run(struct sampler *sampler, uint64_t limit);
