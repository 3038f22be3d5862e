#include "perf/sampler.h"
#include "protocol/coresight/protocol.h"

void ranges_init(struct sampler *sampler)
{
	const struct itrace *itrace = sampler->itrace;
	const struct timebase *base = &sampler->session->decoder->timebase;

	if (itrace->last_branches &&
	    !branch_ring_init(&sampler->ranges.ring, itrace->last_branch_size))
		sampler->error = error_no_memory();

	/* With no timestamps to go by, a unit of time counts as an instruction, as in perf. */
	sampler->period = (struct period){.length = MAX(itrace->period, 1)};
	if (itrace->period_unit == PERIOD_NANOSECONDS)
		sampler->ranges.period_ns = itrace->period;
	else if (itrace->period_unit == PERIOD_TICKS && itrace->period)
		sampler->ranges.period_ns = MAX(timebase_duration_ns(base, itrace->period), 1);
}

static bool samples_by_time(const struct sampler *sampler)
{
	return sampler->ranges.period_ns && sampler->ranges.clock.has_hardware_time;
}

static uint64_t clock_ns(const struct sampler *sampler)
{
	const struct range_clock *clock = &sampler->ranges.clock;

	return sampler->session->decoder->order_is_time ? clock->order : clock->estimate.ns;
}

static void read_clock(struct sampler *sampler)
{
	sampler->now = (struct trace_time){sampler->ranges.clock.order, clock_ns(sampler)};
}

static void settle_clock(struct sampler *sampler)
{
	struct range_clock *clock = &sampler->ranges.clock;
	struct stamp_search search = {.broken_at = clock->broken_at};

	stamp_search_batch(&search, &sampler->batch, sampler->next_step, sampler->next_mark);
	if (search.outcome == STAMP_SOUGHT)
		stamp_search_batch(&search, sampler_look_ahead(sampler), 0, 0);
	range_clock_settle(clock, &search);
}

/* Streams with the same time take turns range by range, so the limit itself is too late. */
static uint64_t last_order_in_turn(const struct sampler *sampler)
{
	return sampler->limit - MIN(sampler->limit, 1);
}

/* Comes to a range of so many instructions, or to anything else that needs a time if that is 0. */
static bool arrive(struct sampler *sampler, unsigned instructions)
{
	struct ranges *ranges = &sampler->ranges;

	if (!ranges->is_due) {
		if (ranges->clock.state == CLOCK_ADRIFT)
			settle_clock(sampler);
		else if (ranges->clock.state == CLOCK_RUNNING && instructions)
			range_clock_pass(&ranges->clock, instructions);
		else
			return true;
		read_clock(sampler);
	}
	ranges->is_due = !ranges->has_turn && sampler->now.order >= last_order_in_turn(sampler);
	ranges->has_turn = false;
	return !ranges->is_due;
}

static const struct context *context_of_exit(const struct sampler *sampler)
{
	const struct range_exit *exit = &sampler->ranges.exit;
	return exit->kind == EXIT_TRACE_BEGIN ? &sampler->context : &exit->context;
}

/* Brings the thread's stacks up to the branch's target, which is 0 at the end of the trace. */
static void follow_exit(struct sampler *sampler, uint64_t address)
{
	struct range_exit *exit = &sampler->ranges.exit;
	struct stack_branch branch = {context_of_exit(sampler), exit->from, address,
				      exit->return_address, exit->stack_flags};

	if (!sampler->stacks)
		return;
	if (sampler->ranges.after_gap)
		perf_stacks_forget(sampler->stacks, branch.context);
	sampler->ranges.after_gap = false;
	exit->leaves_frame =
		perf_stacks_take_branch(sampler->stacks, sampler->trace_number, &branch);
}

static void add_exit_to_ring(struct ranges *ranges, uint64_t address)
{
	if (ranges->exit.kind == EXIT_TRACE_BEGIN)
		ranges->ring.count = 0;
	else
		branch_ring_add(&ranges->ring,
				(struct branch_entry){ranges->exit.from, address, ENTRY_PREDICTED});
}

/* `target` is NULL at the end of the trace. */
static void sample_exit(struct sampler *sampler, const struct block *target, uint64_t address)
{
	const struct range_exit *exit = &sampler->ranges.exit;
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
	sampler_give(sampler, &sample);
}

static void give_instruction(struct sampler *sampler, struct sample *sample)
{
	sample->period = period_take_sample(&sampler->period);
	sample->branch_stack = sampler->ranges.ring.latest;
	sample->branch_stack_size = sampler->ranges.ring.count;
	sampler_give(sampler, sample);
}

static void sample_instruction(struct sampler *sampler, unsigned index)
{
	const struct block *block = sampler->block;
	struct sample sample =
		sampler_sample(sampler, SAMPLE_INSTRUCTION, block_address_of(block, index), 0,
			       sampler->ranges.exit.flags);

	sample.mapping = block->mapping;
	sample.instruction_size = block->sizes[index];
	give_instruction(sampler, &sample);
}

/* Before perf clears the ring, it shows it in a sample that cuts the period short. */
static void sample_last_range(struct sampler *sampler)
{
	const struct range_exit *last = &sampler->ranges.last_range;
	if (last->kind == EXIT_NONE || !sampler->itrace->instructions || !sampler->ranges.ring.size)
		return;

	struct sample sample =
		sampler_sample(sampler, SAMPLE_INSTRUCTION, last->from, 0, last->flags);
	sample.context = &last->context;
	sample.mapping = last->mapping;
	sample.instruction_size = last->size;
	sample.isa = last->isa;
	sampler->period.countdown = 0;
	give_instruction(sampler, &sample);
}

void ranges_finish(struct sampler *sampler)
{
	sampler->now.ns = sampler->ranges.end_ns;
	sample_last_range(sampler);
}

static void sample_by_time(struct sampler *sampler, unsigned count)
{
	struct ranges *ranges = &sampler->ranges;
	uint64_t ns = sampler->now.ns;
	bool is_due = ranges->deadline && ns >= ranges->deadline;

	if (is_due || !ranges->deadline)
		ranges->deadline = ns - ns % ranges->period_ns + ranges->period_ns;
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

	sampler->ranges.exit = (struct range_exit){
		.kind = EXIT_STRAIGHT_ON,
		.flags = whole ? sample_flags(block) : 0,
		.from = whole ? block_last_address(block) : block_address_of(block, played - 1),
		.mapping = block->mapping,
		.context = sampler->context,
		.size = block->sizes[played - 1],
		.isa = block->isa,
		.stack_flags = whole && sampler->stacks ? stack_flags(block) : 0,
		.return_address = block_end(block),
	};
}

/* Plays the current block's instructions, until `count` of them have been played. */
static bool play_range(struct sampler *sampler, unsigned count)
{
	if (count <= sampler->played)
		return true;
	if (!arrive(sampler, count - sampler->played))
		return false;

	uint64_t address = block_address_of(sampler->block, sampler->played);
	bool branched = sampler->ranges.exit.kind >= EXIT_TRACE_BEGIN;
	if (branched) {
		follow_exit(sampler, address);
		add_exit_to_ring(&sampler->ranges, address);
	}
	if (sampler->itrace->instructions)
		(samples_by_time(sampler) ? sample_by_time
					  : sample_by_count)(sampler, count - sampler->played);
	if (branched)
		sample_exit(sampler, sampler->block, address);
	leave_range(sampler, sampler->block, count);
	sampler->played = count;
	return true;
}

/* How many instructions can go by with no sample of one, and no change that the sink would show. */
static uint64_t bulk_allowance(struct sampler *sampler)
{
	const struct ranges *ranges = &sampler->ranges;
	uint64_t order = last_order_in_turn(sampler), grain = sampler->sink->time_grain;

	if (sampler->branch_filter && grain && sampler->session->decoder->order_is_time)
		order = MIN(order, sampler->now.ns - sampler->now.ns % grain + grain);
	if (sampler->session->decoder->order_is_time)
		order = MIN(order, windows_next_edge(&sampler->session->windows, sampler->now.ns));
	if (!sampler->itrace->instructions)
		return range_clock_allowance(&ranges->clock, order);
	if (samples_by_time(sampler))
		return range_clock_allowance(&ranges->clock, MIN(order, ranges->deadline));
	return MIN(range_clock_allowance(&ranges->clock, order),
		   period_countdown(&sampler->period) - 1);
}

/* Plays ranges that steps[0] and those after it lead to. Returns how many. */
static size_t play_in_bulk(struct sampler *sampler, const step_t *steps, size_t count)
{
	uint64_t instructions;
	size_t played = block_info_fit(sampler->session->block_info, steps,
				       sampler_run_length(sampler, steps, count),
				       bulk_allowance(sampler), &instructions);
	if (!played)
		return 0;

	sampler_give_run(sampler, steps, played);
	if (samples_by_time(sampler))
		sampler->period.since_sample += instructions;
	else if (sampler->itrace->instructions)
		period_pass(&sampler->period, instructions);
	range_clock_pass(&sampler->ranges.clock, instructions);
	read_clock(sampler);

	const struct block *last =
		graph_block(sampler->session->graph, step_block_id(steps[played - 1]));
	leave_range(sampler, last, last->instructions);
	return played;
}

bool ranges_play_steps(struct sampler *sampler, size_t end)
{
	const step_t *steps = sampler->batch.steps.items;

	for (; sampler->next_step < end; sampler->next_step++) {
		/* Marks after a range that was played can have changed its time or thread. */
		bool is_fresh = !sampler->played;
		if (!play_range(sampler, sampler->block->instructions))
			return false;
		if (is_fresh)
			sampler->next_step += play_in_bulk(sampler, steps + sampler->next_step,
							   end - sampler->next_step - 1);
		if (step_is_taken(steps[sampler->next_step]))
			sampler->ranges.exit.kind = EXIT_BRANCH;
		sampler_enter_block(sampler, step_block_id(steps[sampler->next_step]));
	}
	return true;
}

static void play_exception(struct sampler *sampler, const struct mark *mark)
{
	struct range_exit *exit = &sampler->ranges.exit;
	const struct block *block = sampler->block;
	bool follows_branch = exit->kind >= EXIT_BRANCH;

	if (exit->kind == EXIT_NONE || exit->kind == EXIT_TRACE_BEGIN)
		return;
	if (exit->kind != EXIT_EXCEPTION)
		sampler->ranges.interrupted = *exit;
	/* perf would write over this branch, and lose it. */
	if (follows_branch) {
		follow_exit(sampler, block->address);
		if (!(mark->flags & BRANCH_TRACE_END))
			add_exit_to_ring(&sampler->ranges, block->address);
		sample_exit(sampler, block, block->address);
		exit->context = sampler->context;
	}
	/* Only a system call comes from an instruction that ran. */
	if (follows_branch || exit->from != mark->from) {
		exit->from = mark->from;
		exit->size = mark->ran < block->instructions ? block->sizes[mark->ran] : 0;
		exit->isa = block->isa;
		exit->mapping = block->mapping;
	}
	exit->kind = EXIT_EXCEPTION;
	exit->flags = exit->stack_flags = mark->flags & ~BRANCH_TRACE_END;
	exit->return_address = mark->payload;
}

/* Its `from` is the last instruction that ran. */
static const struct range_exit *latest_range(const struct ranges *ranges)
{
	return ranges->exit.kind == EXIT_EXCEPTION ? &ranges->interrupted : &ranges->exit;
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
	struct ranges *ranges = &sampler->ranges;
	const struct decoder *decoder = sampler->session->decoder;
	struct range_exit *last = &ranges->last_range;

	if (last->kind == EXIT_NONE && ranges->exit.kind != EXIT_TRACE_BEGIN)
		*last = *latest_range(ranges);
	last->flags = ranges->exit.flags;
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
	struct ranges *ranges = &sampler->ranges;

	if (!ranges->is_due)
		ranges->end_ns = sampler->now.ns;
	if (!arrive(sampler, 0))
		return false;
	close_ring(sampler, mark);
	ranges->exit.flags |= BRANCH | BRANCH_TRACE_END;
	ranges->exit.stack_flags |= BRANCH_TRACE_END;
	if (ranges->exit.kind != EXIT_NONE && ranges->exit.kind != EXIT_TRACE_BEGIN)
		follow_exit(sampler, 0);
	if (end_has_sample(&ranges->exit, mark))
		sample_exit(sampler, NULL, 0);
	ranges->exit.kind = EXIT_NONE;
	ranges->deadline = 0;
	return true;
}

static bool play_branch(struct sampler *sampler, const struct mark *mark)
{
	struct range_exit *exit = &sampler->ranges.exit;

	if (mark->flags & BRANCH_TRACE_BEGIN) {
		*exit = (struct range_exit){
			.kind = EXIT_TRACE_BEGIN, .flags = mark->flags, .stack_flags = mark->flags};
	} else if (mark->subkind == BRANCH_BY_EXCEPTION) {
		/* The end of the trace can have had to wait, with the exception played. */
		if (!sampler->ranges.is_due)
			play_exception(sampler, mark);
	} else if (mark->flags & (BRANCH_INTERRUPT | BRANCH_SYSTEM)) {
		exit->kind = EXIT_BRANCH;
		exit->flags = exit->stack_flags = mark->flags & ~BRANCH_TRACE_END;
	} else if (mark->ran && mark->ran == sampler->block->instructions) {
		exit->kind = EXIT_BRANCH;
	}
	if ((mark->flags & BRANCH_TRACE_END) && !play_trace_end(sampler, mark))
		return false;
	sampler_enter_block(sampler, mark->block);
	return true;
}

/* perf pairs a branch into missing code with whatever it can read next. We know the true target. */
static void play_fault(struct sampler *sampler, const struct mark *mark)
{
	struct range_exit *exit = &sampler->ranges.exit;

	if (exit->kind >= EXIT_BRANCH) {
		follow_exit(sampler, sampler->block->address);
		add_exit_to_ring(&sampler->ranges, sampler->block->address);
		sample_exit(sampler, sampler->block, sampler->block->address);
		exit->kind = EXIT_NONE;
	}
	if (sampler->stacks && mark->subkind != FAULT_NO_CODE)
		perf_stacks_forget(sampler->stacks, &sampler->context);

	/* Where no code is found, no range brings the time up to the clock. */
	uint64_t ns = clock_ns(sampler);
	if (windows_hold(&sampler->session->windows, ns) &&
	    missing_files_report(&sampler->session->missing, mark))
		sampler_report_fault(sampler, mark, ns);
}

/* The first count in each period has a sample, at the last instruction that it covers. */
static void play_cycles(struct sampler *sampler, const struct mark *mark)
{
	struct ranges *ranges = &sampler->ranges;
	const struct range_exit *exit = latest_range(ranges);
	uint64_t periods = samples_by_time(sampler) ? sampler->now.ns / ranges->period_ns
						    : mark->to / sampler->period.length;

	ipc_take_mark(&sampler->ipc, mark);
	if (periods == ranges->cycle_periods || !exit->from)
		return;

	struct sample sample = sampler_sample(sampler, SAMPLE_CYCLES, exit->from, 0, exit->flags);
	sample.context = &exit->context;
	sample.mapping = exit->mapping;
	sample.instruction_size = exit->size;
	sample.isa = exit->isa;
	ranges->cycle_periods = periods;
	sampler_give_cycles(sampler, sample);
}

static bool needs_time(const struct mark *mark)
{
	return mark->kind == MARK_TIME || mark->kind == MARK_EVENT || mark->kind == MARK_FAULT;
}

bool ranges_play_mark(struct sampler *sampler, const struct mark *mark)
{
	bool is_visit = mark->kind == MARK_EVENT && mark->subkind == EVENT_INSTRUCTION;
	if (!play_range(sampler, mark->ran) || (needs_time(mark) && !arrive(sampler, is_visit)))
		return false;

	switch (mark->kind) {
	case MARK_BRANCH:
		return play_branch(sampler, mark);
	case MARK_MOVE:
		sampler_enter_block(sampler, mark->block);
		break;
	case MARK_CYCLES:
		play_cycles(sampler, mark);
		break;
	case MARK_CONTEXT:
		sampler->context = mark->context;
		break;
	case MARK_GAP:
		sampler->ranges.after_gap = true;
		break;
	case MARK_EVENT:
		sampler_give_event(sampler, mark);
		break;
	case MARK_FAULT:
		play_fault(sampler, mark);
		break;
	case MARK_LOSS:
	case MARK_STRETCH:
		break;
	default:
		range_clock_take(&sampler->ranges.clock, mark);
		break;
	}
	return true;
}

const struct sample_rules etm_sample_rules = {ranges_play_steps, ranges_play_mark};
