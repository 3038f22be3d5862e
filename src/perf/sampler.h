/*
 * Makes perf's samples from one stream's flow. It can stop before any sample whose time has reached
 * a limit, and go on from there, which is how the streams are merged.
 */
#pragma once

#include "decode/session.h"
#include "perf/ipc.h"
#include "perf/other_events.h"
#include "perf/perf_stacks.h"
#include "perf/period.h"
#include "perf/sample.h"
#include "protocol/coresight/samples.h"

/* Each returns false when it stops at the limit, to be called again. */
struct sample_rules {
	bool (*play_steps)(struct sampler *sampler, size_t end);
	bool (*play_mark)(struct sampler *sampler, const struct mark *mark);
};

struct sampler {
	struct session *session;
	const struct itrace *itrace;
	struct sink *sink;
	size_t stream;
	uint32_t branch_filter;

	struct batch batch, ahead;
	size_t next_step, next_mark;
	bool has_ahead, finished;
	struct hwt_error *error;

	const struct block *block;
	/* How many of its instructions have been played. */
	unsigned played;

	struct context context;
	uint32_t mode_flags;
	const struct block *ended_in;
	/* The time of the last sample, and the latest that the flow has given. */
	struct trace_time now, marked;
	uint64_t limit;

	/* NULL if nothing needs them. */
	struct perf_stacks *stacks;
	trace_number_t trace_number;
	/* A change of frequency that --itrace=s has put off. */
	uint64_t held_frequency;

	/* For the sample of a CLI or an STI that is due next, else 0. */
	uint32_t toggle_flags;
	bool counts_cycles;
	struct ipc ipc;
	struct other_events others;

	struct period period;
	struct ranges ranges;
	struct sample_detail details[SAMPLE_MAX_DETAILS];
	size_t detail_count;
};

void sampler_init(struct sampler *sampler, struct session *session, size_t stream,
		  const struct itrace *itrace, struct sink *sink);
void sampler_free_batches(struct sampler *sampler);
void sampler_free(struct sampler *sampler);

/* Gives the sink the samples whose order is below `limit`. `now` is then that of the next one. */
MUST_CHECK struct hwt_error *sampler_run(struct sampler *sampler, uint64_t limit);

/* The rest is for points.c and ranges.c, which have perf's rules for the two architectures. */

void sampler_enter_block(struct sampler *sampler, uint32_t id);
struct sample sampler_sample(const struct sampler *sampler, enum sample_kind kind, uint64_t ip,
			     uint64_t target, uint32_t flags);
/* Adds the stacks. False if --itrace=s leaves the sample out. */
bool sampler_give(struct sampler *sampler, struct sample *sample);
/* Gives an instruction's sample as one of cycles, if those are wanted and known. */
void sampler_give_cycles(struct sampler *sampler, struct sample sample);
/* In these two, the first step leaves the current block. */
/* How many of the steps can go in a run. */
size_t sampler_run_length(const struct sampler *sampler, const step_t *steps, size_t count);
void sampler_give_run(struct sampler *sampler, const step_t *steps, size_t count);
void sampler_give_event(struct sampler *sampler, const struct mark *mark);
void sampler_report_fault(struct sampler *sampler, const struct mark *mark, uint64_t ns);
/* The batch after the current one. */
const struct batch *sampler_look_ahead(struct sampler *sampler);
