#include "perf/sequence.h"

#include "decode/stream_heap.h"
#include "input/jit.h"
#include "perf/gate.h"
#include "perf/sampler.h"

struct sequence {
	struct session *session;
	const struct itrace *itrace;
	struct sink *sink;
	struct sampler *samplers;
	struct turns turns;
};

struct decode_options sequence_decode_options(const struct itrace *itrace)
{
	return (struct decode_options){
		.cycle_marks = itrace_counts_cycles(itrace),
		.quick = itrace->quick,
		.timeless = itrace->timeless,
		.log = {itrace->log, itrace->log_flags.plus & ITRACE_FLAG('o'),
			itrace->log_flags.plus & ITRACE_FLAG('e')},
		.clock_marks =
			itrace_has_period(itrace) && itrace->period_unit != PERIOD_INSTRUCTIONS,
		.trust_timestamps = itrace->trust_timestamps,
	};
}

static struct hwt_error *run_stream(struct sequence *sequence, size_t stream, uint64_t limit)
{
	struct sampler *sampler = &sequence->samplers[stream];
	struct hwt_error *error = sampler_run(sampler, limit);

	if (sampler->finished)
		sampler_free_batches(sampler);
	else
		turns_add(&sequence->turns, (struct turn){sampler->now.order, stream});
	return error;
}

/* This is no sort: a stream keeps its turn until its time has passed the next one's. */
static struct hwt_error *run_streams_up_to(struct sequence *sequence, uint64_t end)
{
	struct turns *turns = &sequence->turns;
	struct hwt_error *error = NULL;

	while (!error && !sequence->sink->failed && turns->count && turns->heap[0].order < end) {
		size_t stream = turns_take(turns).stream;
		bool contested = turns->count && turns->heap[0].order < end;
		error = run_stream(sequence, stream, contested ? turns->heap[0].order + 1 : end);
	}
	return error;
}

static void report_lost_data(struct sequence *sequence, moment_t index)
{
	const struct recording *recording = sequence->session->recording;
	if (!itrace_wants_fault(sequence->itrace, FAULT_LOST_DATA) ||
	    recording_record_type(recording, index) != PERF_RECORD_AUX)
		return;

	struct record record;
	recording_record(recording, index, &record);
	if (record.aux.flags & PERF_AUX_FLAG_TRUNCATED) {
		struct fault_report report = {FAULT_LOST_DATA, record.cpu,  record.pid,
					      record.tid,      record.time, 0};
		sequence->sink->fault(sequence->sink, &report);
	}
}

static struct hwt_error *merge(struct sequence *sequence)
{
	const struct decoder *decoder = sequence->session->decoder;
	size_t records = sequence->session->recording->sideband.count;
	struct hwt_error *error = NULL;

	for (size_t stream = 0; !error && stream < decoder->stream_count; stream++)
		error = run_stream(sequence, stream, 0);

	for (moment_t record = 0; !error && record < records; record++) {
		error = run_streams_up_to(sequence, decoder->ops->record_order(decoder, record));
		if (error || sequence->sink->failed)
			return error;
		if (recording_jit_record(sequence->session->recording, record))
			continue;
		if (sequence->session->log.lines &&
		    !(sequence->itrace->log_flags.minus & ITRACE_FLAG('a')))
			debug_log_record(&sequence->session->log, sequence->session->recording,
					 record);
		report_lost_data(sequence, record);
		perf_stacks_take_record(sequence->session->stacks, sequence->session->recording,
					record);
		sequence->sink->record(sequence->sink, record);
	}
	return error ? error : run_streams_up_to(sequence, UINT64_MAX);
}

static struct hwt_error *check_cycles(const struct session *session, const struct itrace *itrace)
{
	const struct decoder *decoder = session->decoder;

	if (decoder->has_sparse_time && itrace->approximate_ipc)
		return error_new(
			HWT_ERROR_USAGE,
			"--itrace=A is for Intel PT: on Arm every cycle count is shown already");
	if (decoder->has_cycles || !itrace->cycles)
		return NULL;
	return error_new(HWT_ERROR_USAGE, "--itrace=y needs cycles, and %s was recorded without %s",
			 session->recording->path,
			 decoder->has_sparse_time ? "the cycacc of ETMv4 or ETE" : "cyc or mtc");
}

struct hwt_error *sequence_run(struct session *session, const struct itrace *itrace,
			       struct sink *sink)
{
	const struct event *other = other_events_first(session->recording);
	if (other && itrace->other_events && !sink->other_sample)
		return error_new(
			HWT_ERROR_USAGE,
			"this output cannot hold the samples of %s: leave o out of --itrace",
			other->name);

	struct hwt_error *error = check_cycles(session, itrace);
	if (error)
		return error;

	size_t streams = session->decoder->stream_count;
	struct gate gate;

	sink = gate_open(&gate, session, sink);
	struct sequence sequence = {
		.session = session,
		.itrace = itrace,
		.sink = sink,
		.samplers = calloc(streams + 1, sizeof(struct sampler)),
		.turns.heap = calloc(streams + 1, sizeof(struct turn)),
	};

	error = error_no_memory();

	if (sequence.samplers && sequence.turns.heap) {
		struct block_info block_info = {.graph = session->graph};
		struct perf_stacks stacks;

		session->block_info = &block_info;
		session->stacks = &stacks;
		perf_stacks_init(&stacks, session, itrace, sink->tracks_stacks);
		session->samples_to_skip = itrace->skip;
		for (size_t i = 0; i < streams; i++)
			sampler_init(&sequence.samplers[i], session, i, itrace, sink);
		error = merge(&sequence);
		for (size_t i = 0; i < streams && !error && !sink->failed; i++)
			ranges_finish(&sequence.samplers[i]);
		for (size_t i = 0; i < streams; i++)
			sampler_free(&sequence.samplers[i]);
		perf_stacks_free(&stacks);
		block_info_free(&block_info);
		session->stacks = NULL;
		session->block_info = NULL;
	}
	free(sequence.samplers);
	free(sequence.turns.heap);
	return error;
}
