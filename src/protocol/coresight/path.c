#include "protocol/coresight/path.h"

#include "arch/arm/decode.h"

enum {
	EXCEPTION_RETURN_FLAGS = BRANCH | BRANCH_RETURN | BRANCH_INTERRUPT
};

void etm_path_init(struct etm_path *path, const struct etm_setup *setup,
		   const struct etm_stream *stream)
{
	*path = (struct etm_path){.setup = setup, .stream = stream, .tid = stream->tid};
	flow_writer_init(&path->flow, setup->inputs.graph);
}

static bool follows_svc(const struct block *near, uint64_t address)
{
	const struct mapping *mapping = near->mapping;
	uint64_t svc = address - arm_svc_size(near->isa);

	return mapping && svc >= mapping->start && svc < mapping->end &&
	       arm_is_svc(mapping_code(mapping, svc), near->isa);
}

/* `next` is NULL if the trace ends instead. */
static void report_awaited(struct etm_path *path, struct block *next)
{
	struct flow_writer *flow = &path->flow;
	uint32_t flags = path->awaited.flags | (next ? 0 : BRANCH | BRANCH_TRACE_END);

	if (next && flags == EXCEPTION_RETURN_FLAGS && follows_svc(next, next->address))
		flags = BRANCH | BRANCH_RETURN | BRANCH_SYSTEM;
	if (next && !path->awaited.is_exception && flags == block_flags(flow->block)) {
		flow_step(flow, next, true);
		return;
	}
	struct mark *mark = flow_branch(flow, path->awaited.from, next ? next->address : 0, flags,
					next ? next : graph_nowhere(flow->graph));
	mark->subkind = path->awaited.is_exception ? BRANCH_BY_EXCEPTION : BRANCH_BY_INSTRUCTION;
	mark->payload = path->awaited.return_address;
}

/* Quick decoding stays lost, so that all but addresses pass it by. */
static void visit(struct etm_path *path, struct block *block)
{
	if (path->has_visited && path->setup->inputs.options.quick > 1)
		return;

	path->has_visited = true;
	etm_path_adopt_context(path);
	flow_move(&path->flow, block);

	struct mark *mark = flow_mark(&path->flow, MARK_EVENT);
	mark->subkind = EVENT_INSTRUCTION;
	mark->from = block->address;
}

void etm_path_go_to(struct etm_path *path, uint64_t address, enum isa isa)
{
	struct block *block = etm_path_find(path, address, isa);

	if (unlikely(path->setup->inputs.options.quick)) {
		visit(path, block);
		return;
	}

	if (path->place == ETM_AWAITING_TARGET)
		report_awaited(path, block);
	etm_path_adopt_context(path);
	if (path->tracing)
		flow_move(&path->flow, block);
	else
		flow_branch(&path->flow, 0, address, BRANCH | BRANCH_TRACE_BEGIN, block);
	path->tracing = true;
	path->place = ETM_IN_CODE;
}

bool etm_path_read(struct etm_path *path)
{
	struct flow_writer *flow = &path->flow;

	if (likely(flow_read(flow)))
		return true;
	if (!flow->block->mapping && etm_path_seek_mapping(path, flow->block->address) &&
	    flow_read(flow))
		return true;
	etm_path_fault(path, FAULT_NO_CODE);
	return false;
}

static void await_target(struct etm_path *path, uint64_t from, uint32_t flags, bool is_exception)
{
	path->place = ETM_AWAITING_TARGET;
	path->awaited.from = from;
	path->awaited.flags = flags;
	path->awaited.is_exception = is_exception;
	path->awaited.return_address = 0;
}

static struct block *successor(struct flow_writer *flow, const struct block *block, bool taken)
{
	if (block->next[taken])
		return block->next[taken];
	return taken ? flow_find(flow, block_target(block), block_target_isa(block))
		     : flow_find(flow, block_end(block), block->isa);
}

void etm_path_finish_block(struct etm_path *path, bool taken)
{
	struct flow_writer *flow = &path->flow;
	const struct block *block = flow->block;

	if (taken && instruction_is_indirect(block->kind)) {
		flow->ran = block->instructions;
		await_target(path, block_last_address(block), block_flags(block), false);
	} else {
		taken = taken && instruction_is_direct(block->kind);
		flow_step(flow, successor(flow, block, taken), taken);
	}
}

static bool can_be_passed(const struct block *block, bool past_branches)
{
	return past_branches || !block_flags(block);
}

bool etm_path_run_to(struct etm_path *path, uint64_t address, bool past_branches)
{
	struct flow_writer *flow = &path->flow;

	while (etm_path_address(path) != address) {
		if (!etm_path_read(path))
			return false;

		int index = block_index_of(flow->block, address);
		if (index > flow->ran) {
			flow->ran = index;
		} else if (address >= block_end(flow->block) &&
			   can_be_passed(flow->block, past_branches)) {
			etm_path_finish_block(path, false);
		} else {
			etm_path_fault(path, FAULT_MISMATCH);
			return false;
		}
	}
	return true;
}

void etm_path_take_exception(struct etm_path *path, enum exception_class class,
			     uint64_t return_address)
{
	const struct block *block = path->flow.block;
	if (path->place != ETM_IN_CODE)
		return;

	/* Samples show the instruction at the return address. If there is none, none was lost. */
	flow_read(&path->flow);
	if (class == EXCEPTION_CALL && follows_svc(block, return_address))
		await_target(path, return_address - arm_svc_size(block->isa),
			     BRANCH | BRANCH_CALL | BRANCH_SYSTEM, true);
	else
		await_target(path, return_address,
			     BRANCH | BRANCH_CALL | BRANCH_INTERRUPT |
				     (class == EXCEPTION_ASYNC ? BRANCH_ASYNC : 0),
			     true);
	path->awaited.return_address = return_address;
}

void etm_path_return_from_exception(struct etm_path *path)
{
	if (path->place == ETM_AWAITING_TARGET && !path->awaited.is_exception)
		path->awaited.flags = EXCEPTION_RETURN_FLAGS;
}

bool etm_path_awaits_exception_target(const struct etm_path *path)
{
	return path->place == ETM_AWAITING_TARGET &&
	       (path->awaited.is_exception || path->awaited.flags == EXCEPTION_RETURN_FLAGS);
}

void etm_path_break(struct etm_path *path)
{
	struct flow_writer *flow = &path->flow;

	etm_path_mark_clock_break(path);
	if (path->place == ETM_AWAITING_TARGET)
		report_awaited(path, NULL);
	else if (path->tracing)
		flow_branch(flow, etm_path_address(path), 0, BRANCH | BRANCH_TRACE_END,
			    graph_nowhere(flow->graph));
	path->tracing = false;
	path->place = ETM_LOST;
}

void etm_path_fault(struct etm_path *path, enum fault fault)
{
	struct flow_writer *flow = &path->flow;
	const struct block *block = flow->block;
	uint64_t ip = path->place == ETM_AWAITING_TARGET ? path->awaited.from
		      : path->place == ETM_IN_CODE	 ? etm_path_address(path)
							 : 0;

	/* Missing code leaves the trace itself whole. */
	if (path->place == ETM_AWAITING_TARGET ||
	    (fault != FAULT_NO_CODE && fault != FAULT_MISMATCH))
		etm_path_break(path);
	if (!flow->context.task.comm)
		etm_path_adopt_context(path);

	struct mark *mark = flow_mark(flow, MARK_FAULT);
	mark->subkind = fault;
	mark->fault.ip = ip;
	mark->fault.offset = path->file_offset(path);
	if (fault == FAULT_NO_CODE && block->mapping)
		mark->fault.image = block->mapping->image;
	path->place = ETM_LOST;
}

void etm_path_count_cycles(struct etm_path *path, uint32_t cycles)
{
	if (!path->setup->inputs.options.cycle_marks)
		return;

	struct mark *mark = flow_mark(&path->flow, MARK_CYCLES);
	mark->payload = path->cycles += cycles;
	mark->to = flow_instructions(&path->flow);
}

void etm_path_transaction(struct etm_path *path, uint32_t flags)
{
	if (path->place == ETM_LOST)
		return;

	struct mark *mark = flow_mark(&path->flow, MARK_EVENT);
	mark->subkind = EVENT_TRANSACTION;
	mark->from = etm_path_address(path);
	mark->flags = flags;
}
