/*
 * Follows the code up to the branch or address that a packet is about. Direct jumps leave no trace.
 */
#include "protocol/pt/walker.h"

/* Finds a cycle of direct branches by Brent's method: a landmark that moves ever more rarely. */
struct loop_guard {
	const struct block *landmark;
	uint64_t steps;
};

static bool goes_in_circles(struct loop_guard *guard, const struct block *block)
{
	if (block == guard->landmark)
		return true;
	guard->steps++;
	if (!(guard->steps & (guard->steps - 1)))
		guard->landmark = block;
	return false;
}

static bool read_block(struct pt_walker *walker)
{
	if (flow_read(&walker->flow))
		return true;
	pt_report_fault(walker, FAULT_NO_CODE);
	return false;
}

static void report_mismatch(struct pt_walker *walker)
{
	walker->last_flags = block_flags(walker->flow.block);
	flow_misstep(&walker->flow);
	pt_report_fault(walker, FAULT_MISMATCH);
}

static step_t way_back(struct flow_writer *flow)
{
	const struct block *call = flow->block, *back = call->next[false];

	if (!back)
		back = flow_find(flow, block_end(call), call->isa);
	return step_to(back, !graph_watches(flow->graph, back->address));
}

/* Does what the block's last instruction does to the return stack. Returns a popped address. */
static uint64_t execute(struct pt_walker *walker)
{
	struct flow_writer *flow = &walker->flow;
	const struct block *block = flow->block;

	walker->last_flags = block_flags(block);
	if (block->kind == INSN_RETURN)
		return graph_block(flow->graph, pt_pop_return(&walker->returns))->address;
	/* The hardware ignores a call to the next instruction, which no return will match. */
	if (block->kind == INSN_INDIRECT_CALL || (block->kind == INSN_CALL && block->displacement))
		pt_push_return(&walker->returns, way_back(flow));
	return 0;
}

static void step(struct pt_walker *walker, uint64_t address, bool taken)
{
	struct flow_writer *flow = &walker->flow;

	if (unlikely(graph_watches(flow->graph, address)) && taken && !flow->block->conditional)
		pt_report_watched_branch(walker, address);
	else
		flow_step(flow, flow_find(flow, address, walker->mode.isa), taken);
}

/* A step that a packet accounts for, and so takes that packet's time. */
static void timed_step(struct pt_walker *walker, uint64_t address, bool taken)
{
	walker->flow.ran = walker->flow.block->instructions - 1;
	pt_report_branch_time(walker);
	step(walker, address, taken);
}

/* The stand-in for PTWRITE spells its payload out in the next 64 conditional branches. */
static bool spell_payload(const struct pt_walker *walker, uint64_t *payload)
{
	struct pt_cursor ahead = walker->cursor;
	uint64_t bits = walker->tnt;

	for (unsigned count = 0; count < 64; count++, bits <<= 1) {
		while (bits == PT_TNT_EMPTY) {
			struct pt_packet packet;
			if (!pt_cursor_read(&ahead, &packet) || packet.type == PT_BAD ||
			    packet.type == PT_OVF || packet.type == PT_TIP ||
			    packet.type == PT_TIP_PGD || packet.type == PT_TRACE_STOP)
				return false;
			if (packet.type == PT_TNT)
				bits = packet.payload;
		}
		*payload = *payload << 1 | bits >> 63;
	}
	return true;
}

static void report_emulated_ptwrite(struct pt_walker *walker)
{
	uint64_t payload = 0;

	if (spell_payload(walker, &payload))
		pt_report_emulated_ptwrite(walker, payload);
	else
		pt_report_fault(walker, FAULT_BROKEN_PTWRITE);
}

/* Passes a block that needs no packet. */
static bool pass(struct pt_walker *walker, struct loop_guard *guard)
{
	const struct block *block = walker->flow.block;
	bool branches = instruction_is_direct(block->kind);

	execute(walker);
	step(walker, branches ? block_target(block) : block_end(block), branches);
	if (block->emulates_ptwrite && walker->tnt != PT_TNT_EMPTY)
		report_emulated_ptwrite(walker);
	if (!goes_in_circles(guard, block))
		return true;
	pt_report_fault(walker, FAULT_ENDLESS_LOOP);
	return false;
}

/* The block after it has been read, so a hot loop may be able to pass it from now on. */
static void hasten(const struct pt_walker *walker, struct block *passed)
{
	if (passed && block_fast_kind(passed) == FAST_CAREFUL)
		graph_hasten(walker->flow.graph, passed);
}

/* Goes on to the next block whose end only the trace can decide. */
static const struct block *reach_decision(struct pt_walker *walker)
{
	struct loop_guard guard = {0};

	for (struct block *passed = NULL; read_block(walker);) {
		hasten(walker, passed);
		if (block_needs_packet(walker->flow.block))
			return walker->flow.block;
		passed = walker->flow.block;
		if (!pass(walker, &guard))
			break;
	}
	return NULL;
}

void pt_follow_bit(struct pt_walker *walker)
{
	const struct block *block = reach_decision(walker);
	if (!block)
		return;
	if (!block->conditional && block->kind != INSN_RETURN) {
		walker->state = PT_AWAITING_TIP;
		return;
	}

	bool taken = walker->tnt >> 63;
	uint64_t return_address = execute(walker);
	walker->tnt <<= 1;

	if (block->conditional)
		timed_step(walker, taken ? block_target(block) : block_end(block), taken);
	else if (taken && return_address && walker->clock.config->return_compression)
		timed_step(walker, return_address, true);
	else if (taken && walker->loss.missing && walker->clock.config->return_compression)
		pt_report_lost_return(walker);
	else
		report_mismatch(walker);
}

void pt_follow_tip(struct pt_walker *walker, uint64_t target, bool has_target)
{
	const struct block *block = reach_decision(walker);
	if (!block)
		return;
	if (block->conditional) {
		report_mismatch(walker);
		return;
	}

	execute(walker);
	if (!has_target || pt_mode_changes(walker) || block->kind > INSN_RETURN)
		pt_report_branch(walker, target, 0);
	else if (walker->tnt == PT_TNT_EMPTY)
		timed_step(walker, target, true);
	else /* A deferred TIP leaves the time to the TNT that is still being used. */
		step(walker, target, true);
}

/* Whether a TIP.PGD for `target`, or for no address, can mean that control went to `address`. */
static bool ends_trace(struct pt_walker *walker, uint64_t address, uint64_t target)
{
	const struct pt_setup *setup = walker->setup;

	if (target || !setup->filters.count)
		return address == target;
	/* A bare trace has no processes, so its ranges are plain addresses, as the kernel's are. */
	if (address >= setup->kernel_start || !setup->inputs.recording->trace_event)
		return pt_filters_exclude(&setup->filters, NULL, address);

	const struct mapping *mapping =
		history_mapping(setup->inputs.history, walker->flow.space, address);
	return mapping && pt_filters_exclude(&setup->filters, mapping, address);
}

/* Reports the end of the trace if the current block's last instruction can be its cause. */
static bool leave_trace(struct pt_walker *walker, uint64_t target)
{
	const struct block *block = walker->flow.block;

	if (instruction_is_direct(block->kind)) {
		if (ends_trace(walker, block_target(block), target))
			target = block_target(block);
		else if (block->conditional && ends_trace(walker, block_end(block), target))
			target = block_end(block);
		else if (!block->conditional || target || walker->setup->filters.count)
			return false;
	} else if (block->kind == INSN_PLAIN || (block->kind == INSN_LOAD_CR3 && target)) {
		return false;
	}
	execute(walker);
	walker->enabled = false;
	pt_report_branch(walker, target, BRANCH | BRANCH_TRACE_END);
	return true;
}

void pt_follow_disable(struct pt_walker *walker, uint64_t target)
{
	struct loop_guard guard = {0};

	for (struct block *passed = NULL; read_block(walker);) {
		hasten(walker, passed);
		passed = walker->flow.block;
		if (leave_trace(walker, target))
			return;
		if (passed->conditional) {
			report_mismatch(walker);
			return;
		}
		if (!pass(walker, &guard))
			return;
	}
}

/* How many instructions of a block run before a FUP's address, or -1. */
static int distance_to(const struct pt_walker *walker, const struct block *block, uint64_t address)
{
	if ((walker->setup->errata & PT_LATE_FUP) && instruction_is_indirect(block->kind) &&
	    address == block_end(block))
		return block->instructions - 1;
	return block_index_of(block, address);
}

bool pt_leads_to(struct pt_walker *walker, uint64_t address)
{
	struct flow_writer *flow = &walker->flow;
	struct loop_guard guard = {0};

	for (struct block *block = flow->block; block->address != address;) {
		if (!graph_read(flow->graph, flow->space, block))
			return false;
		if (distance_to(walker, block, address) >= 0)
			break;
		if (block_needs_packet(block) || goes_in_circles(&guard, block))
			return false;
		block = flow_find(flow,
				  instruction_is_direct(block->kind) ? block_target(block)
								     : block_end(block),
				  block->isa);
	}
	return true;
}

bool pt_follow_to(struct pt_walker *walker, uint64_t address)
{
	struct flow_writer *flow = &walker->flow;
	struct loop_guard guard = {0};

	while (pt_ip(walker) != address) {
		if (!read_block(walker))
			return false;

		int distance = distance_to(walker, flow->block, address);
		if (distance >= 0) {
			flow->ran = distance;
			address = block_address_of(flow->block, distance);
			flow_move(flow, flow_find(flow, address, walker->mode.isa));
		} else if (block_needs_packet(flow->block)) {
			report_mismatch(walker);
			return false;
		} else if (!pass(walker, &guard)) {
			return false;
		}
		walker->last_flags = 0;
	}
	return true;
}
