/* What a packet means in each state of the walker. */
#include "protocol/pt/walker.h"

static bool gives_ip(const struct pt_packet *packet)
{
	return packet->detail != PT_IP_SUPPRESSED;
}

/* 0 if it gives none. */
static uint64_t take_ip(struct pt_walker *walker, const struct pt_packet *packet)
{
	if (!gives_ip(packet))
		return 0;
	walker->last_ip = pt_expand_ip(packet->detail, packet->payload, walker->last_ip);
	return walker->last_ip;
}

/* Packets that describe the machine, and can come between any two others. */
static bool is_status(enum pt_packet_type type)
{
	return type >= PT_MODE_EXEC && type <= PT_MNT;
}

static void take_mode(struct pt_mode *mode, const struct pt_packet *packet)
{
	if (packet->type == PT_MODE_EXEC) {
		mode->isa = packet->payload & PT_MODE_64_BIT   ? ISA_X86_64
			    : packet->payload & PT_MODE_32_BIT ? ISA_X86_32
							       : ISA_X86_16;
		mode->interrupts_on = packet->payload & PT_MODE_INTERRUPTS_ON;
	} else if (packet->type == PT_MODE_TSX) {
		mode->in_transaction = packet->payload & PT_TSX_INSIDE;
	} else if (packet->type == PT_PIP) {
		mode->in_guest = packet->payload & PT_PIP_NON_ROOT;
	}
}

static void stop_tracing(struct pt_walker *walker)
{
	walker->enabled = walker->next_mode.in_transaction = false;
	walker->clock.crystal.aligned = false;
}

static void begin_trace(struct pt_walker *walker, uint64_t address)
{
	walker->state = PT_IN_FLOW;
	walker->enabled = true;
	walker->overflowed = false;
	pt_report_async_branch(walker, 0, address, BRANCH | BRANCH_TRACE_BEGIN);
}

void pt_take_pause(struct pt_walker *walker, struct pt_pause pause)
{
	walker->last_flags = block_flags(walker->flow.block);
	walker->last_ip = pause.resumed_at;
	walker->after_cyc = false;
	pt_report_branch(walker, pause.left_for, BRANCH | BRANCH_TRACE_END);
	pt_cycles_resume(&walker->cycles, &walker->clock);
	begin_trace(walker, pause.resumed_at);
}

/* The address at which a PSB was written, if tracing was on. `ahead` is right after the PSB. */
static uint64_t peek_psb_ip(struct pt_cursor ahead)
{
	struct pt_packet packet;
	uint64_t ip = 0;

	while (pt_cursor_read(&ahead, &packet) && packet.type != PT_PSBEND) {
		if (packet.type == PT_FUP)
			ip = pt_expand_ip(packet.detail, packet.payload, 0);
		else if (!is_status(packet.type))
			return ip;
	}
	/* Erratum BDM70: a TIP.PGE shows that the status had its FUP by mistake. */
	while (ip && pt_cursor_read(&ahead, &packet)) {
		if (packet.type == PT_TIP_PGE)
			return 0;
		if (packet.type < PT_MODE_EXEC)
			break;
	}
	return ip;
}

static void begin_status(struct pt_walker *walker)
{
	/* perf leaves the offset as it was when a PSB is found by searching. */
	if (walker->state != PT_SEEKING_PSB)
		walker->events.payloads[EVENT_PSB] =
			pt_cursor_stream_offset(&walker->cursor) - PT_PSB_SIZE;
	if (walker->state != PT_IN_STATUS)
		walker->psb.came_from = walker->state;
	walker->psb.ip = walker->last_ip = 0;

	uint64_t ip = walker->state == PT_IN_FLOW && walker->clock.config->branches &&
				      !walker->setup->quick
			      ? peek_psb_ip(walker->cursor)
			      : 0;
	bool arrived = !ip || !walker->enabled || pt_follow_to(walker, ip);
	walker->psb.resumes = ip && !walker->enabled;
	pt_forget_calls(walker);
	if (!arrived)
		return;
	walker->state = PT_IN_STATUS;
	walker->loss.missing = NULL;
	walker->loss.in_missing_code = walker->loss.aborts = false;
}

static void end_status(struct pt_walker *walker)
{
	enum pt_state came_from = walker->psb.came_from;
	uint64_t ip = walker->psb.ip;

	walker->flow.synced_at = pt_cursor_stream_offset(&walker->cursor);
	walker->state = PT_IN_FLOW;
	pt_relocate(walker,
		    ip && (came_from != PT_IN_FLOW || walker->setup->quick) ? ip : pt_ip(walker));
	walker->events.kinds |= 1U << EVENT_PSB;
	if (ip && walker->setup->quick)
		pt_add_event(walker, EVENT_INSTRUCTION, 0);

	if (came_from == PT_SEEKING_IP && pt_ip(walker) && !walker->setup->quick) {
		pt_report_events(walker, 0, pt_ip(walker));
		return;
	}
	pt_report_events(walker, ip, 0);
	if (came_from == PT_SEEKING_IP && !ip)
		walker->state = PT_SEEKING_IP;
	else if (walker->psb.resumes)
		begin_trace(walker, ip);
}

/* False if the packet has no place in a status, which it then cuts short. */
static bool take_in_status(struct pt_walker *walker, const struct pt_packet *packet)
{
	if (packet->type == PT_PSBEND) {
		end_status(walker);
	} else if (packet->type == PT_FUP) {
		walker->enabled = true;
		walker->psb.ip = take_ip(walker, packet);
	} else if (is_status(packet->type)) {
		take_mode(&walker->next_mode, packet);
	} else {
		walker->clock.crystal.aligned = false;
		walker->state = walker->psb.came_from == PT_IN_FLOW ? PT_IN_FLOW : PT_SEEKING_IP;
		return false;
	}
	return true;
}

static bool target_follows(struct pt_cursor ahead)
{
	struct pt_packet packet;

	while (pt_cursor_read(&ahead, &packet))
		if (!is_status(packet.type))
			return packet.type == PT_TIP || packet.type == PT_TIP_PGD;
	return false;
}

static void resume_at_fup(struct pt_walker *walker, uint64_t ip, bool aborts)
{
	bool claimed = walker->events.claim_fup;

	begin_trace(walker, ip);
	/* It was an interrupt, so the code at the address did not run on to that target. */
	if (claimed || walker->setup->quick || !target_follows(walker->cursor) ||
	    !flow_read(&walker->flow))
		return;
	walker->state = PT_AFTER_FUP;
	if (aborts)
		pt_add_event(walker, EVENT_TRANSACTION, PT_TSX_ABORT);
}

static void take_while_seeking_ip(struct pt_walker *walker, const struct pt_packet *packet)
{
	if (packet->type < PT_TIP || packet->type > PT_FUP) {
		take_mode(&walker->next_mode, packet);
		walker->events.claim_fup =
			packet->has_fup || packet->type == PT_MODE_EXEC ||
			(packet->type == PT_MODE_TSX && !(packet->payload & PT_TSX_ABORT));
		if (packet->type == PT_MODE_TSX)
			walker->loss.aborts = packet->payload & PT_TSX_ABORT;
		return;
	}
	if (packet->type != PT_FUP)
		walker->enabled = packet->type != PT_TIP_PGD;

	uint64_t ip = take_ip(walker, packet);
	if (ip && !pt_regain_path(walker, packet, ip))
		ip = 0;
	if (packet->type == PT_TIP_PGD && (ip || pt_ip(walker))) {
		walker->state = PT_IN_FLOW;
		pt_report_async_branch(walker, 0, ip ? ip : pt_ip(walker),
				       BRANCH | BRANCH_TRACE_BEGIN | BRANCH_TRACE_END);
	} else if (ip && packet->type == PT_FUP) {
		resume_at_fup(walker, ip, walker->loss.aborts);
	} else if (ip) {
		begin_trace(walker, ip);
	}
	walker->events.claim_fup = walker->loss.aborts = false;
}

/* The walk to a packet has failed, but its address still says where the path went on. */
static void take_unreached(struct pt_walker *walker, const struct pt_packet *packet)
{
	if (gives_ip(packet) && pt_has_code_at(walker, walker->last_ip))
		take_while_seeking_ip(walker, packet);
	else
		walker->events.claim_fup = walker->loss.aborts = false;
}

static uint32_t async_flags(const struct pt_walker *walker, uint64_t target)
{
	if (pt_has_event(walker, EVENT_TRANSACTION))
		return BRANCH | BRANCH_TX_ABORT;
	if (!target)
		return BRANCH | BRANCH_ASYNC | BRANCH_TRACE_END;

	bool leaves_guest = walker->mode.in_guest && !walker->next_mode.in_guest;
	return BRANCH | BRANCH_CALL | BRANCH_ASYNC |
	       (leaves_guest ? BRANCH_VM_EXIT : BRANCH_INTERRUPT);
}

/* The packet that was needed did not come, and this one may be what gets us back on track. */
static void take_unexpected(struct pt_walker *walker, const struct pt_packet *packet)
{
	if (walker->state == PT_AWAITING_TIP)
		flow_misstep(&walker->flow);
	pt_report_fault(walker, FAULT_MISMATCH);
	if (packet->type == PT_PSB)
		begin_status(walker);
	else
		take_while_seeking_ip(walker, packet);
}

/* Erratum SKD022: the instruction at the FUP's address did run, and ended the trace itself. */
static bool is_at_vm_entry(struct pt_walker *walker)
{
	const struct block *block = walker->flow.block;

	return (walker->setup->errata & PT_SKD022) && !walker->setup->quick &&
	       !pt_has_event(walker, EVENT_TRANSACTION) && flow_read(&walker->flow) &&
	       block->instructions == 1 && block->kind == INSN_VM_ENTRY;
}

static void take_after_fup(struct pt_walker *walker, const struct pt_packet *packet)
{
	if (is_status(packet->type)) {
		take_mode(&walker->next_mode, packet);
		return;
	}
	if (packet->type < PT_TIP || packet->type > PT_TIP_PGD) {
		take_unexpected(walker, packet);
		return;
	}

	uint64_t from = pt_ip(walker), to = take_ip(walker, packet);
	walker->state = PT_IN_FLOW;
	if (packet->type == PT_TIP_PGD && is_at_vm_entry(walker)) {
		pt_follow_disable(walker, to);
		return;
	}

	uint32_t flags = async_flags(walker, to);
	if (packet->type == PT_TIP_PGD) {
		flags |= BRANCH_TRACE_END;
		walker->enabled = false;
	} else if (packet->type == PT_TIP_PGE) {
		flags |= BRANCH_TRACE_BEGIN;
		from = 0;
	}
	pt_report_async_branch(walker, from, to, flags);
}

static void take_tip(struct pt_walker *walker, const struct pt_packet *packet)
{
	pt_follow_tip(walker, take_ip(walker, packet), gives_ip(packet));
	if (unlikely(walker->state == PT_SEEKING_IP))
		take_unreached(walker, packet);
}

static void take_deferred_tip(struct pt_walker *walker, const struct pt_packet *packet)
{
	if (is_status(packet->type)) {
		take_mode(&walker->next_mode, packet);
	} else if (packet->type == PT_TIP && packet->detail != PT_IP_SUPPRESSED) {
		walker->state = PT_IN_FLOW;
		take_tip(walker, packet);
	} else {
		take_unexpected(walker, packet);
	}
}

/* Whether the packets ahead show that tracing is off, before any shows that it is on. */
static bool proves_disabled(struct pt_cursor ahead)
{
	struct pt_packet packet;

	for (bool in_status = false; pt_cursor_read(&ahead, &packet);) {
		if (packet.type == PT_TIP_PGE || packet.type == PT_TRACE_STOP)
			return true;
		if (packet.type == PT_PSBEND)
			return in_status;
		if (packet.type == PT_PSB)
			in_status = true;
		else if (packet.type == PT_FUP ? in_status : packet.type < PT_MODE_EXEC)
			break;
	}
	return false;
}

/* With no walk to check it against, a FUP just says where we are. */
static void take_fup_without_walk(struct pt_walker *walker, uint64_t ip)
{
	bool resumes = walker->overflowed;
	bool has_events = walker->events.kinds & ~(1U << EVENT_INTERRUPT_FLAG);

	walker->overflowed = false;
	if (resumes && !has_events) {
		walker->events.kinds = 0;
		if ((walker->setup->errata & PT_APL12) && walker->clock.config->branches &&
		    proves_disabled(walker->cursor))
			pt_drop_events(walker);
		else
			begin_trace(walker, ip);
		return;
	}
	flow_move(&walker->flow, flow_find(&walker->flow, ip, walker->mode.isa));
	if (walker->setup->quick)
		pt_add_event(walker, EVENT_INSTRUCTION, 0);
	if (walker->events.kinds)
		pt_report_events(walker, ip, 0);
	walker->events.claim_fup = walker->events.located = false;
}

static bool is_aborting(const struct pt_walker *walker)
{
	return pt_has_event(walker, EVENT_TRANSACTION) &&
	       (walker->events.payloads[EVENT_TRANSACTION] & PT_TSX_ABORT);
}

/* Erratum BDM64: the last branch did not go where its packet said, but to the abort's address. */
static bool aborts_elsewhere(struct pt_walker *walker, uint64_t ip)
{
	return (walker->setup->errata & PT_BDM64) && is_aborting(walker) &&
	       (walker->last_flags & BRANCH) && !pt_leads_to(walker, ip);
}

static bool follow_to_fup(struct pt_walker *walker, const struct pt_packet *packet, uint64_t ip)
{
	bool claimed = walker->events.claim_fup, aborts = is_aborting(walker);

	if (pt_follow_to(walker, ip))
		return true;
	/* The fault has dropped the events, but they still tell what kind of FUP this is. */
	walker->events.claim_fup = claimed;
	walker->loss.aborts = aborts;
	take_unreached(walker, packet);
	return false;
}

static void take_fup(struct pt_walker *walker, const struct pt_packet *packet)
{
	uint64_t ip = take_ip(walker, packet);
	bool walks = walker->enabled && walker->clock.config->branches;

	if (!ip) {
		walker->events.claim_fup = false;
		/* The page fault of a branch through a null pointer. */
		if (walks && !walker->setup->quick && gives_ip(packet) && !pt_ip(walker) &&
		    target_follows(walker->cursor))
			walker->state = PT_AFTER_FUP;
		return;
	}
	if (walks && walker->setup->quick) {
		flow_move(&walker->flow, flow_find(&walker->flow, ip, walker->mode.isa));
		pt_add_event(walker, EVENT_INSTRUCTION, 0);
	} else if (walks && walker->setup->inputs.options.clock_marks && pt_ip(walker) == ip) {
		flow_mark(&walker->flow, MARK_EMPTY_WALK);
	} else if (walks && aborts_elsewhere(walker, ip)) {
		flow_move(&walker->flow, flow_find(&walker->flow, ip, walker->mode.isa));
	}
	if (walks && !follow_to_fup(walker, packet, ip))
		return;

	walker->last_flags = 0;
	walker->events.located = true;
	if (!walks)
		take_fup_without_walk(walker, ip);
	else if (walker->events.claim_fup)
		pt_report_events(walker, pt_ip(walker), 0);
	else
		walker->state = PT_AFTER_FUP;
}

/* After an overflow some CPUs drop the next FUP (SKD010), or add a TIP.PGD (APL11). */
static void take_branch_while_disabled(struct pt_walker *walker, const struct pt_packet *packet)
{
	uint64_t ip = packet->type == PT_TNT ? 0 : take_ip(walker, packet);

	if (!walker->overflowed)
		pt_report_fault(walker, FAULT_MISMATCH);
	if (packet->type == PT_TIP && ip)
		begin_trace(walker, ip);
}

static void take_branch_without_walk(struct pt_walker *walker, const struct pt_packet *packet)
{
	uint64_t ip = packet->type == PT_TNT ? 0 : take_ip(walker, packet);

	if (packet->type == PT_TIP_PGD)
		walker->enabled = false;
	if (ip && packet->type == PT_TIP)
		pt_report_visit(walker, ip);
	else if (ip)
		pt_report_async_branch(walker, 0, ip,
				       BRANCH | BRANCH_TRACE_BEGIN | BRANCH_TRACE_END);
}

static void take_branch(struct pt_walker *walker, const struct pt_packet *packet)
{
	/* Whatever waited for a FUP is not getting one. */
	walker->events.kinds = 0;
	walker->events.claim_fup = false;

	if (packet->type == PT_TIP_PGE) {
		uint64_t ip = take_ip(walker, packet);
		walker->enabled = true;
		if (ip)
			begin_trace(walker, ip);
	} else if (walker->setup->quick) {
		take_branch_without_walk(walker, packet);
	} else if (!walker->enabled) {
		take_branch_while_disabled(walker, packet);
	} else if (packet->type == PT_TNT) {
		walker->tnt = packet->payload;
	} else if (packet->type == PT_TIP) {
		take_tip(walker, packet);
	} else {
		pt_follow_disable(walker, take_ip(walker, packet));
		/* Also if the walk has failed. */
		walker->enabled = false;
	}
}

static void take_mode_in_flow(struct pt_walker *walker, const struct pt_packet *packet)
{
	take_mode(&walker->next_mode, packet);

	/* Either can be followed by a FUP of its own, which for an abort begins a branch. */
	if (packet->type == PT_MODE_TSX && walker->enabled) {
		pt_add_event(walker, EVENT_TRANSACTION, packet->payload);
		walker->events.claim_fup = !(packet->payload & PT_TSX_ABORT);
	} else if (packet->type == PT_MODE_EXEC) {
		pt_add_event(walker, EVENT_INTERRUPT_FLAG, walker->next_mode.interrupts_on);
		walker->events.claim_fup = true;
	}
}

static void take_in_flow(struct pt_walker *walker, const struct pt_packet *packet)
{
	switch (packet->type) {
	case PT_TNT:
	case PT_TIP:
	case PT_TIP_PGE:
	case PT_TIP_PGD:
		take_branch(walker, packet);
		break;
	case PT_FUP:
		take_fup(walker, packet);
		break;
	case PT_MODE_EXEC:
	case PT_MODE_TSX:
	case PT_PIP:
		take_mode_in_flow(walker, packet);
		break;
	default:
		pt_take_event_packet(walker, packet);
		break;
	}
}

void pt_take_by_state(struct pt_walker *walker, const struct pt_packet *packet)
{
	if (walker->state == PT_IN_STATUS && packet->type != PT_PSB &&
	    take_in_status(walker, packet))
		return;

	if (walker->state == PT_AFTER_FUP)
		take_after_fup(walker, packet);
	else if (walker->state == PT_AWAITING_TIP)
		take_deferred_tip(walker, packet);
	else if (packet->type == PT_PSB)
		begin_status(walker);
	else if (packet->type == PT_TRACE_STOP)
		stop_tracing(walker);
	else if (walker->state == PT_SEEKING_IP)
		take_while_seeking_ip(walker, packet);
	else
		take_in_flow(walker, packet);
}
