/*
 * Makes samples as perf does for Arm. It thinks in ranges: runs of instructions that end in a
 * branch. A branch has its sample only once the range that it led to has run, with that range's
 * time, and after its instruction samples. An exception is a branch from its return address.
 */
#include "perf/sampler.h"
#include "protocol/coresight/protocol.h"

/* How the last range was left. */
struct range_exit {
	enum {
		EXIT_NONE,
		EXIT_STRAIGHT_ON,
		/* From here on a sample is owed. */
		EXIT_TRACE_BEGIN,
		EXIT_BRANCH,
		EXIT_EXCEPTION,
	} kind;
	uint32_t flags;
	uint64_t from;
	const struct mapping *mapping;
	struct context context;
	/* Of the instruction at `from`. */
	uint8_t size, isa;

	/* What it truly does to the call stack. */
	uint32_t stack_flags;
	uint64_t return_address;
	bool leaves_frame;
	bool is_outside_call;
};

struct etm_sampler {
	struct sampler sampler;
	struct range_exit exit;
	/* With EXIT_EXCEPTION: how the range before it ended. */
	struct range_exit interrupted;
	/* The clock has been brought up to the next range, which is waiting for its turn. */
	bool is_due;
	/* For a period of time: its length, and when the next sample is due. 0 after a gap. */
	uint64_t period_ns, deadline;
	/* How many periods had begun at the last sample of cycles. */
	uint64_t cycle_periods;

	/* Trace was lost, and the thread that it resumes in is not known yet. */
	bool after_gap;
	/* The range whose last instruction has a sample if the ring is cleared. */
	struct range_exit last_range;
	/* When the trace last ended, as against when it resumed. */
	uint64_t end_ns;
	/* The selected call begins with the next range. */
	bool call_begins;
};

static struct etm_sampler *own(struct sampler *sampler)
{
	return (struct etm_sampler *)sampler;
}

static void take_gap(struct sampler *sampler)
{
	own(sampler)->after_gap = true;
}

static void init(struct sampler *sampler)
{
	const struct itrace *itrace = sampler->itrace;
	const struct timebase *base = &sampler->cursor.session->decoder->timebase;

	/* As in perf, the last branches are the trace unit's, whichever threads ran. */
	if (itrace->last_branches && !branch_ring_init(&sampler->ring, itrace->last_branch_size))
		sampler->cursor.error = error_no_memory();

	/* With no timestamps to go by, a unit of time counts as an instruction, as in perf. */
	sampler->period = (struct period){.length = MAX(itrace->period, 1)};
	if (itrace->period_unit == PERIOD_NANOSECONDS)
		own(sampler)->period_ns = itrace->period;
	else if (itrace->period_unit == PERIOD_TICKS && itrace->period)
		own(sampler)->period_ns = MAX(timebase_duration_ns(base, itrace->period), 1);
}

static bool samples_by_time(struct sampler *sampler)
{
	return own(sampler)->period_ns && sampler->cursor.clock.has_hardware_time;
}

static void read_clock(struct sampler *sampler)
{
	sampler->now =
		(struct trace_time){sampler->cursor.clock.order, cursor_ns(&sampler->cursor)};
}

/* Streams with the same time take turns range by range, so the limit itself is too late. */
static uint64_t last_order_in_turn(const struct sampler *sampler)
{
	return sampler->limit - MIN(sampler->limit, 1);
}

/* Comes to a range of so many instructions, or to anything else that needs a time if that is 0. */
static bool arrive(struct sampler *sampler, unsigned instructions)
{
	struct etm_sampler *etm = own(sampler);

	if (!etm->is_due) {
		if (!cursor_run_clock(&sampler->cursor, instructions))
			return true;
		read_clock(sampler);
	}
	/* A stream that has just got the turn plays a range, whatever the limit. */
	etm->is_due = !sampler->has_new_turn && sampler->now.order >= last_order_in_turn(sampler);
	sampler->has_new_turn = false;
	return !etm->is_due;
}

static const struct context *context_of_exit(struct sampler *sampler)
{
	const struct range_exit *exit = &own(sampler)->exit;
	return exit->kind == EXIT_TRACE_BEGIN ? &sampler->cursor.context : &exit->context;
}

/* Brings the thread's stacks up to the branch's target, which is 0 at the end of the trace. */
static void follow_exit(struct sampler *sampler, uint64_t address)
{
	struct range_exit *exit = &own(sampler)->exit;
	struct stack_branch branch = {context_of_exit(sampler), exit->from, address,
				      exit->return_address, exit->stack_flags};

	if (!sampler->stacks)
		return;
	if (own(sampler)->after_gap)
		perf_stacks_forget(sampler->stacks, branch.context);
	own(sampler)->after_gap = false;
	exit->leaves_frame =
		perf_stacks_take_branch(sampler->stacks, sampler->trace_number, &branch);
}

static void begin_call_if_due(struct sampler *sampler)
{
	struct etm_sampler *etm = own(sampler);

	if (likely(!etm->call_begins))
		return;
	etm->call_begins = false;
	sampler_begin_call(sampler);
	if (sampler_lists_call(sampler, etm->exit.flags))
		etm->exit.is_outside_call = false;
}

static void add_exit_to_ring(struct sampler *sampler, uint64_t address)
{
	const struct etm_sampler *etm = own(sampler);

	if (etm->exit.kind == EXIT_TRACE_BEGIN)
		sampler->ring.count = 0;
	else
		branch_ring_add(&sampler->ring,
				(struct branch_entry){etm->exit.from, address, ENTRY_PREDICTED});
}

/* `target` is NULL at the end of the trace. */
static void sample_exit(struct sampler *sampler, const struct block *target, uint64_t address)
{
	const struct range_exit *exit = &own(sampler)->exit;
	if (!(exit->flags & sampler->branch_filter))
		return;

	struct sample sample =
		sampler_sample(sampler, SAMPLE_BRANCH, exit->from, address, exit->flags);
	sample.context = context_of_exit(sampler);
	sample.mapping = exit->mapping;
	sample.target_mapping = target ? target->mapping : NULL;
	sample.instruction_size = exit->size;
	sample.isa = exit->size ? exit->isa : sample.isa;
	sample.leaves_frame = exit->leaves_frame;
	sample.is_outside_call = exit->is_outside_call;
	sampler_give(sampler, &sample);
}

static void give_instruction(struct sampler *sampler, struct sample *sample)
{
	sample->period = period_take_sample(&sampler->period);
	sample->branch_stack = sampler->ring.latest;
	sample->branch_stack_size = sampler->ring.count;
	sampler_give(sampler, sample);
}

static void sample_instruction(struct sampler *sampler, unsigned index)
{
	const struct block *block = sampler->cursor.block;
	struct sample sample =
		sampler_sample(sampler, SAMPLE_INSTRUCTION, block_address_of(block, index), 0,
			       own(sampler)->exit.flags);

	sample.mapping = block->mapping;
	sample.instruction_size = block->sizes[index];
	give_instruction(sampler, &sample);
}

/* Before perf clears the ring, it shows it in a sample that cuts the period short. */
static void sample_last_range(struct sampler *sampler)
{
	const struct range_exit *last = &own(sampler)->last_range;
	if (last->kind == EXIT_NONE || !sampler->itrace->instructions || !sampler->ring.size)
		return;

	struct sample sample =
		sampler_sample(sampler, SAMPLE_INSTRUCTION, last->from, 0, last->flags);
	sample.context = &last->context;
	sample.mapping = last->mapping;
	sample.instruction_size = last->size;
	sample.isa = last->isa;
	sample.is_outside_call = last->is_outside_call;
	sampler->period.countdown = 0;
	give_instruction(sampler, &sample);
}

static void finish(struct sampler *sampler)
{
	sampler->now.ns = own(sampler)->end_ns;
	sample_last_range(sampler);
}

static void sample_by_time(struct sampler *sampler, unsigned count)
{
	struct etm_sampler *etm = own(sampler);
	uint64_t ns = sampler->now.ns;
	bool is_due = etm->deadline && ns >= etm->deadline;

	if (is_due || !etm->deadline)
		etm->deadline = ns - ns % etm->period_ns + etm->period_ns;
	sampler->period.since_sample++;
	if (is_due)
		sample_instruction(sampler, sampler->played);
	sampler->period.since_sample += count - 1;
}

static void sample_by_count(struct sampler *sampler, unsigned count)
{
	struct period *period = &sampler->period;

	for (unsigned index = sampler->played; count;) {
		unsigned run = MIN(period_countdown(period), count);
		period_pass(period, run);
		index += run;
		count -= run;
		if (!period->countdown)
			sample_instruction(sampler, index - 1);
	}
}

static void leave_range(struct sampler *sampler, const struct block *block, unsigned played)
{
	bool whole = played == block->instructions;

	own(sampler)->exit = (struct range_exit){
		.kind = EXIT_STRAIGHT_ON,
		.flags = whole ? sample_flags(block) : 0,
		.from = whole ? block_last_address(block) : block_address_of(block, played - 1),
		.mapping = block->mapping,
		.context = sampler->cursor.context,
		.size = block->sizes[played - 1],
		.isa = block->isa,
		.stack_flags = whole && sampler->stacks ? stack_flags(block) : 0,
		.return_address = block_end(block),
		.is_outside_call = sampler->cursor.is_outside_call,
	};
}

/* Plays the current block's instructions, until `count` of them have been played. */
static bool play_range(struct sampler *sampler, unsigned count)
{
	if (count <= sampler->played)
		return true;
	if (!arrive(sampler, count - sampler->played))
		return false;

	uint64_t address = block_address_of(sampler->cursor.block, sampler->played);
	bool branched = own(sampler)->exit.kind >= EXIT_TRACE_BEGIN;
	if (branched) {
		follow_exit(sampler, address);
		add_exit_to_ring(sampler, address);
	}
	begin_call_if_due(sampler);
	if (sampler->itrace->instructions)
		(samples_by_time(sampler) ? sample_by_time
					  : sample_by_count)(sampler, count - sampler->played);
	if (branched)
		sample_exit(sampler, sampler->cursor.block, address);
	leave_range(sampler, sampler->cursor.block, count);
	sampler->played = count;
	return true;
}

/* Where each range has a time of its own to show, a sink can work those out from the clock. */
static const struct range_clock *clock_for_sink(const struct sampler *sampler)
{
	const struct range_clock *clock = &sampler->cursor.clock;
	bool is_taken = sampler->sink->takes_step_times && sampler->sink->time_grain == 1 &&
			!sampler->sink->tracks_stacks;

	return is_taken && sampler->cursor.order_is_time && clock->state == CLOCK_RUNNING &&
			       clock->order < clock->next_stamp
		       ? clock
		       : NULL;
}

/* How many instructions can go by with no sample of one, and no change that the sink would show. */
static uint64_t bulk_allowance(struct sampler *sampler)
{
	const struct etm_sampler *etm = own(sampler);
	uint64_t order = last_order_in_turn(sampler), grain = sampler->sink->time_grain;

	if (sampler->branch_filter && grain && sampler->cursor.order_is_time &&
	    !clock_for_sink(sampler))
		order = MIN(order, sampler->now.ns - sampler->now.ns % grain + grain);
	if (sampler->cursor.order_is_time)
		order = MIN(order,
			    windows_next_edge(&sampler->cursor.session->windows, sampler->now.ns));
	if (!sampler->itrace->instructions)
		return range_clock_allowance(&sampler->cursor.clock, order);
	if (samples_by_time(sampler))
		return range_clock_allowance(&sampler->cursor.clock, MIN(order, etm->deadline));
	return MIN(range_clock_allowance(&sampler->cursor.clock, order),
		   period_countdown(&sampler->period) - 1);
}

/* Plays ranges that steps[0] and those after it lead to. Returns how many. */
static size_t play_in_bulk(struct sampler *sampler, const step_t *steps, size_t count)
{
	uint64_t instructions;
	size_t played = block_info_fit(&sampler->shared->block_info, steps,
				       sampler_run_length(sampler, steps, count),
				       bulk_allowance(sampler), &instructions);
	if (!played)
		return 0;

	sampler_give_run(sampler, steps, played, clock_for_sink(sampler));
	if (samples_by_time(sampler))
		sampler->period.since_sample += instructions;
	else if (sampler->itrace->instructions)
		period_pass(&sampler->period, instructions);
	range_clock_pass(&sampler->cursor.clock, instructions);
	read_clock(sampler);

	const struct block *last =
		graph_block(sampler->cursor.graph, step_block_id(steps[played - 1]));
	leave_range(sampler, last, last->instructions);
	return played;
}

static bool play_steps(struct sampler *sampler)
{
	const struct cursor *cursor = &sampler->cursor;

	for (size_t left; (left = cursor_step_count(cursor));) {
		/* Marks after a range that was played can have changed its time or thread. */
		bool is_fresh = !sampler->played;
		if (!play_range(sampler, sampler->cursor.block->instructions))
			return false;

		size_t last = is_fresh ? play_in_bulk(sampler, cursor->steps, left - 1) : 0;
		if (step_is_taken(cursor->steps[last]))
			own(sampler)->exit.kind = EXIT_BRANCH;
		sampler_pass_steps(sampler, last + 1);
	}
	return true;
}

static void play_exception(struct sampler *sampler, const struct mark *mark)
{
	struct range_exit *exit = &own(sampler)->exit;
	const struct block *block = sampler->cursor.block;
	bool follows_branch = exit->kind >= EXIT_BRANCH;

	if (exit->kind == EXIT_NONE || exit->kind == EXIT_TRACE_BEGIN)
		return;
	if (exit->kind != EXIT_EXCEPTION)
		own(sampler)->interrupted = *exit;
	/* perf would write over this branch, and lose it. */
	if (follows_branch) {
		follow_exit(sampler, block->address);
		if (!(mark->flags & BRANCH_TRACE_END))
			add_exit_to_ring(sampler, block->address);
		begin_call_if_due(sampler);
		sample_exit(sampler, block, block->address);
		exit->context = sampler->cursor.context;
	}
	/* Only a system call comes from an instruction that ran. */
	if (follows_branch || exit->from != mark->from) {
		exit->from = mark->from;
		exit->size = mark->ran < block->instructions ? block->sizes[mark->ran] : 0;
		exit->isa = block->isa;
		exit->mapping = block->mapping;
	}
	exit->kind = EXIT_EXCEPTION;
	exit->is_outside_call = sampler->cursor.is_outside_call;
	exit->flags = exit->stack_flags = mark->flags & ~BRANCH_TRACE_END;
	exit->return_address = mark->payload;
}

/* Its `from` is the last instruction that ran. */
static const struct range_exit *latest_range(const struct etm_sampler *etm)
{
	return etm->exit.kind == EXIT_EXCEPTION ? &etm->interrupted : &etm->exit;
}

/* perf leaves out the end of a stream's last range, and we do too unless that loses a branch. */
static bool end_has_sample(const struct range_exit *exit, const struct mark *mark)
{
	if (mark->ends_stream)
		return exit->kind == EXIT_BRANCH;
	return exit->kind != EXIT_NONE && exit->kind != EXIT_TRACE_BEGIN;
}

static void close_ring(struct sampler *sampler, const struct mark *mark)
{
	struct etm_sampler *etm = own(sampler);
	const struct decoder *decoder = sampler->cursor.session->decoder;
	struct range_exit *last = &etm->last_range;

	if (last->kind == EXIT_NONE && etm->exit.kind != EXIT_TRACE_BEGIN)
		*last = *latest_range(etm);
	last->flags = etm->exit.flags;
	/* Without timestamps, perf has one at the end of each fragment too. */
	if (mark->ends_fragment && (!decoder->timed || decoder->time_is_optional))
		sample_last_range(sampler);
	else if (mark->ends_stream)
		return;

	last->flags |= BRANCH | BRANCH_TRACE_END;
	if (!mark->ends_stream)
		sample_last_range(sampler);
	last->kind = EXIT_NONE;
}

static bool play_trace_end(struct sampler *sampler, const struct mark *mark)
{
	struct etm_sampler *etm = own(sampler);

	if (!etm->is_due)
		etm->end_ns = sampler->now.ns;
	if (!arrive(sampler, 0))
		return false;
	close_ring(sampler, mark);
	etm->exit.flags |= BRANCH | BRANCH_TRACE_END;
	etm->exit.stack_flags |= BRANCH_TRACE_END;
	if (etm->exit.kind != EXIT_NONE && etm->exit.kind != EXIT_TRACE_BEGIN)
		follow_exit(sampler, 0);
	if (end_has_sample(&etm->exit, mark))
		sample_exit(sampler, NULL, 0);
	etm->exit.kind = EXIT_NONE;
	etm->deadline = 0;
	return true;
}

static bool play_branch(struct sampler *sampler, const struct mark *mark)
{
	struct range_exit *exit = &own(sampler)->exit;

	if (mark->flags & BRANCH_TRACE_BEGIN) {
		*exit = (struct range_exit){.kind = EXIT_TRACE_BEGIN,
					    .flags = mark->flags,
					    .stack_flags = mark->flags,
					    .is_outside_call = sampler->cursor.is_outside_call};
	} else if (mark->subkind == BRANCH_BY_EXCEPTION) {
		/* The end of the trace can have had to wait, with the exception played. */
		if (!own(sampler)->is_due)
			play_exception(sampler, mark);
	} else if (mark->flags & (BRANCH_INTERRUPT | BRANCH_SYSTEM)) {
		exit->kind = EXIT_BRANCH;
		exit->flags = exit->stack_flags = mark->flags & ~BRANCH_TRACE_END;
	} else if (mark->ran && mark->ran == sampler->cursor.block->instructions) {
		exit->kind = EXIT_BRANCH;
	}
	if ((mark->flags & BRANCH_TRACE_END) && !play_trace_end(sampler, mark))
		return false;
	return true;
}

/* perf pairs a branch into missing code with whatever it can read next. We know the true target. */
static void play_fault(struct sampler *sampler, const struct mark *mark)
{
	struct range_exit *exit = &own(sampler)->exit;

	if (exit->kind >= EXIT_BRANCH) {
		follow_exit(sampler, sampler->cursor.block->address);
		add_exit_to_ring(sampler, sampler->cursor.block->address);
		sample_exit(sampler, sampler->cursor.block, sampler->cursor.block->address);
		exit->kind = EXIT_NONE;
	}
	if (sampler->stacks && mark->subkind != FAULT_NO_CODE)
		perf_stacks_forget(sampler->stacks, &sampler->cursor.context);

	/* Where no code is found, no range brings the time up to the clock. */
	uint64_t ns = cursor_ns(&sampler->cursor);
	if (!sampler->cursor.is_outside_call && session_holds_time(sampler->cursor.session, ns) &&
	    error_limits_admit(&sampler->shared->errors, mark))
		sampler_report_fault(sampler, mark, ns);
}

/* The first count in each period has a sample, at the last instruction that it covers. */
static void play_cycles(struct sampler *sampler, const struct mark *mark)
{
	struct etm_sampler *etm = own(sampler);
	const struct range_exit *exit = latest_range(etm);
	uint64_t periods = samples_by_time(sampler) ? sampler->now.ns / etm->period_ns
						    : mark->to / sampler->period.length;

	ipc_take_mark(&sampler->ipc, mark);
	if (periods == etm->cycle_periods || !exit->from)
		return;

	struct sample sample = sampler_sample(sampler, SAMPLE_CYCLES, exit->from, 0, exit->flags);
	sample.context = &exit->context;
	sample.mapping = exit->mapping;
	sample.instruction_size = exit->size;
	sample.isa = exit->isa;
	sample.is_outside_call = exit->is_outside_call;
	etm->cycle_periods = periods;
	sampler_give_cycles(sampler, sample);
}

static bool needs_time(const struct mark *mark)
{
	return mark->kind == MARK_TIME || mark->kind == MARK_EVENT || mark->kind == MARK_FAULT;
}

static bool play_mark(struct sampler *sampler, const struct mark *mark)
{
	bool is_visit = mark->kind == MARK_EVENT && mark->subkind == EVENT_INSTRUCTION;
	if (!play_range(sampler, mark->ran) || (needs_time(mark) && !arrive(sampler, is_visit)))
		return false;

	if (mark->kind == MARK_BRANCH)
		return play_branch(sampler, mark);
	if (mark->kind == MARK_CYCLES)
		play_cycles(sampler, mark);
	else if (mark->kind == MARK_GAP)
		take_gap(sampler);
	else if (mark->kind == MARK_EVENT)
		sampler_give_event(sampler, mark);
	else if (mark->kind == MARK_FAULT)
		play_fault(sampler, mark);
	else if (mark->kind == MARK_EDGE)
		own(sampler)->call_begins = mark->subkind == EDGE_BEGIN;
	return true;
}

const struct sample_rules etm_sample_rules = {
	.size = sizeof(struct etm_sampler),
	.init = init,
	.play_steps = play_steps,
	.play_mark = play_mark,
	.take_gap = take_gap,
	.finish = finish,
	.cycles_setting = "the cycacc of ETMv4 or ETE",
	.cycles_lag = true,
	.has_true_stacks = true,
	.decodes_last = true,
};
