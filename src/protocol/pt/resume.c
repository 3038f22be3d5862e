/*
 * Losing the place in the code, and finding it again. Missing or wrong code costs no packets, so
 * the next address can always be worked out. The calls are another matter: a TNT bit does not say
 * whether it is a return, so nothing tells how many were made or ended while the path was lost.
 */
#include "protocol/pt/walker.h"

static void set_calls_aside(struct pt_walker *walker)
{
	struct pt_loss *loss = &walker->loss;
	uint64_t way_back =
		walker->excursion.target == pt_ip(walker) ? walker->excursion.way_back : 0;

	/* Each whole address in missing code loses the path anew, with nothing walked between. */
	if (!way_back && !pt_has_returns(&walker->returns))
		return;
	loss->way_back = way_back;
	loss->returns = walker->returns;
	walker->returns = (struct pt_return_stack){0};
	walker->excursion = (struct pt_excursion){0};
}

void pt_lose_path(struct pt_walker *walker, enum fault fault, const struct block *place)
{
	struct pt_loss *loss = &walker->loss;

	walker->tnt = PT_TNT_EMPTY;
	pt_drop_events(walker);
	walker->overflowed = fault == FAULT_OVERFLOW;
	walker->state = walker->clock.config->branches ? PT_SEEKING_IP : PT_IN_FLOW;
	loss->in_missing_code = fault == FAULT_NO_CODE;
	loss->missing = loss->in_missing_code ? place : NULL;

	if (fault == FAULT_BAD_PACKET) {
		/* Only a PSB tells where a packet begins. Anything sooner would be a guess. */
		walker->state = PT_SEEKING_PSB;
		walker->clock.crystal.aligned = false;
	} else if (fault == FAULT_OVERFLOW) {
		walker->state = PT_IN_FLOW;
		walker->enabled = walker->next_mode.in_transaction = false;
		pt_forget_calls(walker);
	} else {
		set_calls_aside(walker);
	}
	if (fault == FAULT_OVERFLOW || fault == FAULT_NO_CODE)
		pt_relocate(walker, 0);
}

void pt_forget_calls(struct pt_walker *walker)
{
	walker->returns = walker->loss.returns = (struct pt_return_stack){0};
	walker->excursion = (struct pt_excursion){0};
	walker->loss.way_back = 0;
}

/* Ends the calls up to the innermost that returns to the address. False if none does. */
static bool unwind_to(struct pt_return_stack *returns, const struct graph *graph, uint64_t address)
{
	while (pt_has_returns(returns))
		if (graph_block(graph, pt_pop_return(returns))->address == address)
			return true;
	return false;
}

/* The calls that were set aside hold again if the address shows which of them are still open. */
static void take_calls_back(struct pt_walker *walker, uint64_t address, bool can_be_return)
{
	struct pt_loss *loss = &walker->loss;

	if (address == loss->way_back ||
	    (can_be_return && unwind_to(&loss->returns, walker->flow.graph, address))) {
		walker->returns = loss->returns;
		pt_outdate_returns(&walker->returns);
	}
	loss->returns = (struct pt_return_stack){0};
	loss->way_back = 0;
}

bool pt_regain_path(struct pt_walker *walker, const struct pt_packet *packet, uint64_t address)
{
	bool has_code = pt_has_code_at(walker, address);

	/* To give errors where perf does, a whole address ends the visit even if it has no code. */
	if (!has_code && walker->loss.in_missing_code && !pt_ip_is_whole(packet->detail))
		return false;
	walker->loss.in_missing_code = false;
	if (has_code || packet->type == PT_TIP_PGD)
		take_calls_back(walker, address, packet->type == PT_TIP);
	return true;
}
