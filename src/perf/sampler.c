#include "perf/sampler.h"

#include "protocol/protocols.h"

static uint32_t branch_filter(const struct itrace *itrace)
{
	if (!itrace->calls && !itrace->returns)
		return UINT32_MAX;
	return (itrace->calls ? BRANCH_CALL | BRANCH_ASYNC | BRANCH_TRACE_END : 0) |
	       (itrace->returns ? BRANCH_RETURN | BRANCH_TRACE_BEGIN : 0);
}

void sampler_enter_block(struct sampler *sampler, uint32_t id)
{
	sampler->block = graph_block(sampler->session->graph, id);
	sampler->played = 0;
	sampler->ipc.exact = false;
	period_end_block(&sampler->period);
}

void sampler_init(struct sampler *sampler, struct session *session, size_t stream,
		  const struct itrace *itrace, struct sink *sink)
{
	*sampler = (struct sampler){
		.session = session,
		.itrace = itrace,
		.sink = sink,
		.stream = stream,
		.branch_filter = itrace->branches ? branch_filter(itrace) : 0,
		.block = graph_nowhere(session->graph),
		.counts_cycles = itrace_counts_cycles(itrace),
		.ipc = {.approximate = itrace->approximate_ipc,
			.lags = session->decoder->has_sparse_time},
	};
	if (perf_stacks_in_use(session->stacks))
		sampler->stacks = session->stacks;
	/* So, as in perf, a thread loses its stacks when it moves to another CPU. Not on Arm. */
	if (!session->decoder->has_sparse_time)
		sampler->trace_number = perf_stacks_new_trace(session->stacks);

	if (session->decoder->has_sparse_time)
		ranges_init(sampler);
	else
		period_init(&sampler->period, itrace, &session->decoder->timebase);
}

void sampler_free_batches(struct sampler *sampler)
{
	batch_free(&sampler->batch);
	batch_free(&sampler->ahead);
}

void sampler_free(struct sampler *sampler)
{
	sampler_free_batches(sampler);
	branch_ring_free(&sampler->ranges.ring);
}

struct sample sampler_sample(const struct sampler *sampler, enum sample_kind kind, uint64_t ip,
			     uint64_t target, uint32_t flags)
{
	return (struct sample){
		.kind = kind,
		.context = &sampler->context,
		.time = sampler->now.ns,
		.ip = ip,
		.target = target,
		.flags = flags,
		.period = 1,
		.isa = sampler->block->isa,
	};
}

static void deliver(struct sampler *sampler, struct sample *sample)
{
	if (sampler->counts_cycles && sample->kind != SAMPLE_EVENT)
		ipc_stamp(&sampler->ipc, sample,
			  sample->kind == SAMPLE_BRANCH ? 0 : sampler->played);
	if (sampler->stacks)
		perf_stacks_add_to_sample(sampler->stacks, sample);
	sampler->sink->sample(sampler->sink, sample);
}

/* perf does not skip the frequency, but puts it off until so few samples are left to skip. */
enum {
	FREQUENCY_LEAD = 4
};

static void release_frequency(struct sampler *sampler, const struct sample *place)
{
	struct sample sample = sampler_sample(sampler, SAMPLE_EVENT, place->ip, place->target,
					      place->ip ? place->flags : 0);

	sample.event = EVENT_CBR;
	sample.payload = sampler->held_frequency;
	sampler->held_frequency = 0;
	deliver(sampler, &sample);
}

static bool frequency_comes_next(const struct sampler *sampler)
{
	const struct mark *next = sampler->batch.marks.items + sampler->next_mark + 1;

	return sampler->next_mark + 1 < sampler->batch.marks.count && next->kind == MARK_EVENT &&
	       next->subkind == EVENT_CBR;
}

static bool skips(struct sampler *sampler, const struct sample *sample)
{
	uint64_t *left = &sampler->session->samples_to_skip;

	/* How much is decoded outside the windows depends on where the sync points are. */
	if (*left && !windows_hold(&sampler->session->windows, sample->time))
		return false;
	if (sample->kind == SAMPLE_EVENT && sample->event == EVENT_CBR) {
		sampler->held_frequency = *left > FREQUENCY_LEAD ? sample->payload : 0;
		return *left > FREQUENCY_LEAD;
	}
	if (sampler->held_frequency && *left <= FREQUENCY_LEAD)
		release_frequency(sampler, sample);
	if (!*left)
		return false;
	--*left;
	/* At a PSB, perf turns to the frequency next. */
	if (sampler->held_frequency && *left == FREQUENCY_LEAD && sample->kind == SAMPLE_EVENT &&
	    sample->event == EVENT_PSB && !frequency_comes_next(sampler))
		release_frequency(sampler, sample);
	return true;
}

static bool is_skipping(const struct sampler *sampler)
{
	return sampler->session->samples_to_skip || sampler->held_frequency;
}

bool sampler_give(struct sampler *sampler, struct sample *sample)
{
	if (unlikely(is_skipping(sampler)) && skips(sampler, sample))
		return false;
	deliver(sampler, sample);
	return true;
}

void sampler_give_cycles(struct sampler *sampler, struct sample sample)
{
	sample.kind = SAMPLE_CYCLES;
	sample.period = sampler->itrace->cycles ? ipc_cycles(&sampler->ipc, SAMPLE_CYCLES) : 0;
	if (sample.period)
		sampler_give(sampler, &sample);
}

/* Quick decoding has a sample for each instruction that it knows of, whatever the period. */
static void give_visit(struct sampler *sampler, const struct mark *mark)
{
	struct sample sample =
		sampler_sample(sampler, SAMPLE_INSTRUCTION, mark->from, mark->to, mark->flags);

	if (sampler->itrace->instructions)
		sampler_give(sampler, &sample);
	sampler_give_cycles(sampler, sample);
}

void sampler_give_event(struct sampler *sampler, const struct mark *mark)
{
	struct sample sample =
		sampler_sample(sampler, SAMPLE_EVENT, mark->from, mark->to, mark->flags);

	sample.event = mark->subkind;
	sample.payload = mark->payload;
	sample.exact_ip = mark->exact_ip;
	sample.at_branch = mark->at_branch;
	sample.details = sampler->details;
	sample.detail_count = sampler->detail_count;
	if (sample.event == EVENT_PSB || (!sample.ip && sample.event != EVENT_INTERRUPT_FLAG))
		sample.flags = 0;
	if (sample.event == EVENT_INSTRUCTION)
		give_visit(sampler, mark);
	else if (sample.event == EVENT_OTHER)
		other_events_give(sampler, mark);
	else if (itrace_wants_event(sampler->itrace, sample.event))
		sampler_give(sampler, &sample);
	sampler->detail_count = 0;
}

static bool sink_takes_runs(const struct sampler *sampler)
{
	const struct sink *sink = sampler->sink;

	return sampler->branch_filter && sink->branch_run &&
	       !(sink->tracks_stacks && (sampler->branch_filter & BRANCH)) &&
	       !sampler->mode_flags && !is_skipping(sampler);
}

size_t sampler_run_length(const struct sampler *sampler, const step_t *steps, size_t count)
{
	if (sampler->counts_cycles)
		return 0;
	if (!sampler->branch_filter || sink_takes_runs(sampler))
		return count;
	/* The search below would start afresh after each of their samples. */
	if (sampler->itrace->instructions || (sampler->branch_filter & BRANCH))
		return 0;

	const struct block *block = sampler->block;
	for (size_t i = 0; i < count; i++) {
		if (block->kind != INSN_JUMP && step_is_taken(steps[i]) &&
		    (sample_flags(block) & sampler->branch_filter))
			return i;
		block = graph_block(sampler->session->graph, step_block_id(steps[i]));
	}
	return count;
}

void sampler_give_run(struct sampler *sampler, const step_t *steps, size_t count)
{
	struct branch_run run = {
		.context = &sampler->context,
		.time = sampler->now.ns,
		.first_block = sampler->block->id,
		.steps = steps,
		.count = count,
		.filter = sampler->branch_filter,
	};

	if (sampler->stacks)
		perf_stacks_take_run(sampler->stacks, sampler->trace_number, &run,
				     sampler->mode_flags);
	if (sampler->ranges.ring.size)
		branch_ring_add_run(&sampler->ranges.ring, sampler->session->block_info, &run,
				    ENTRY_PREDICTED);
	if (sink_takes_runs(sampler))
		sampler->sink->branch_run(sampler->sink, &run);
}

void sampler_report_fault(struct sampler *sampler, const struct mark *mark, uint64_t ns)
{
	if (itrace_wants_fault(sampler->itrace, mark->subkind)) {
		const struct context *context = &sampler->context;
		struct fault_report report = {
			.fault = mark->subkind,
			.cpu = context->cpu,
			.pid = context->task.pid,
			.tid = context->task.tid,
			.time = ns,
			.ip = mark->fault.ip,
		};
		sampler->sink->fault(sampler->sink, &report);
	}
}

const struct batch *sampler_look_ahead(struct sampler *sampler)
{
	if (!sampler->has_ahead)
		sampler->error =
			session_next_batch(sampler->session, sampler->stream, &sampler->ahead);
	sampler->has_ahead = true;
	return &sampler->ahead;
}

static void take_next_batch(struct sampler *sampler)
{
	if (sampler->has_ahead) {
		struct batch played = sampler->batch;
		sampler->batch = sampler->ahead;
		sampler->ahead = played;
		sampler->has_ahead = false;
	} else {
		sampler->error =
			session_next_batch(sampler->session, sampler->stream, &sampler->batch);
	}
	if (!sampler->error && !block_info_cover(sampler->session->block_info))
		sampler->error = error_no_memory();
	if (sampler->batch.follows_seek && sampler->session->decoder->has_sparse_time)
		sampler->ranges.after_gap = true;
	else if (sampler->batch.follows_seek)
		sampler->trace_number = perf_stacks_new_trace(sampler->session->stacks);
	sampler->next_step = sampler->next_mark = 0;
	sampler->finished = !sampler->batch.steps.count && !sampler->batch.marks.count;
}

static bool play_batch(struct sampler *sampler)
{
	const struct batch *batch = &sampler->batch;
	const struct sample_rules *rules = protocol_of(sampler->session->recording->kind)->samples;

	for (; sampler->next_mark < batch->marks.count; sampler->next_mark++) {
		const struct mark *mark = &batch->marks.items[sampler->next_mark];
		if (!rules->play_steps(sampler, mark->position) || !rules->play_mark(sampler, mark))
			return false;
	}
	return rules->play_steps(sampler, batch->steps.count);
}

struct hwt_error *sampler_run(struct sampler *sampler, uint64_t limit)
{
	sampler->limit = limit;
	sampler->ranges.has_turn = limit;
	while (!sampler->finished && !sampler->error && !sampler->sink->failed) {
		bool is_played = play_batch(sampler);

		perf_stacks_catch_up(sampler->session->stacks);
		if (!is_played)
			break;
		take_next_batch(sampler);
	}
	if (!sampler->error && sampler->session->stacks->out_of_memory)
		return error_no_memory();
	return sampler->error;
}
