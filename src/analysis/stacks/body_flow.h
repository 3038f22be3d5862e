/*
 * Tells one inlined call from the next. An optimiser mixes a call's instructions with its caller's,
 * so to leave them is not yet to return. DWARF does not say when that is, so this works it out from
 * the control flow of the function that holds the call.
 *
 * A loop belongs to the innermost call that has all of its branches and calls, unless the compiler
 * puts that call's entry inside the loop. A turn of the loop ends each call with code in it, other
 * than its owner and the owner's callers. A call also ends where no more of its code can be reached
 * without such a turn.
 */
#pragma once

#include "arch/arch.h"
#include "image/dwarf/inlines.h"

/* A bit for each inlined call of a body, by its index. NULL is the empty set. */
typedef const uint64_t *call_set;

static inline bool call_set_has(call_set set, uint32_t index)
{
	return set && set[index / 64] >> index % 64 & 1;
}

/* A branch back to the head of a loop. */
struct turn {
	const struct code_run *from;
	call_set ends;
	const struct turn *next;
};

/* A basic block, or the part of one that is of one inlined call. */
struct code_run {
	/* In linked addresses. */
	struct span span;
	const struct inlined_call *call;
	const struct body_flow *flow;
	/* The calls that have code here, or that can go on later. */
	call_set ahead;
	/* Those that lead here. */
	const struct turn *turns;
};

struct body_flow {
	/* In order. */
	struct {
		struct code_run *items;
		size_t count;
	} runs;
	/* It has an indirect jump, whose targets are guessed, so a loop can have been missed. */
	bool is_guessed;
};

/* Where a body's code is read from. */
struct body_code {
	const struct mapping *mapping;
	/* What turns a linked address into one in the mapping. */
	uint64_t bias;
	enum isa isa;
	struct instruction_decoder *decoder;
};

/* All of it is in the arena. NULL when memory runs out. */
const struct body_flow *body_flow_find(const struct function_body *body,
				       const struct body_code *code, struct arena *arena);

/* The calls that end as control goes from one run to the start of another. */
static inline call_set body_flow_ends(const struct code_run *from, const struct code_run *to)
{
	for (const struct turn *turn = to->turns; turn; turn = turn->next)
		if (turn->from == from)
			return turn->ends;
	return NULL;
}
