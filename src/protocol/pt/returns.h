/* The calls that a compressed return can go back to. */
#pragma once

#include "flow/block.h"

/*
 * Holds the last 255 calls, where the hardware keeps 64. An entry is the step that leads back, or
 * 0. A step that is not a taken one is for the careful code, and only gives an address.
 */
struct pt_return_stack {
	step_t entries[UINT8_MAX + 1];
	/* The next one to fill. Outside the hot loop it is 0, so a stack that has wrapped around
	 * ends. */
	uint8_t vacant;
};

static inline void pt_push_return(struct pt_return_stack *stack, step_t back)
{
	stack->entries[stack->vacant++] = back;
	stack->entries[stack->vacant] = 0;
}

static inline bool pt_has_returns(const struct pt_return_stack *stack)
{
	return stack->entries[(uint8_t)(stack->vacant - 1)];
}

/* Gives the block's id, which is 0 if the stack is empty. */
static inline uint32_t pt_pop_return(struct pt_return_stack *stack)
{
	step_t back = stack->entries[--stack->vacant];

	stack->entries[stack->vacant] = 0;
	return step_block_id(back);
}

/* The hardware keeps addresses. Other code may lie at them now, or be run in another mode. */
static inline void pt_outdate_returns(struct pt_return_stack *stack)
{
	for (size_t i = 0; i < ARRAY_SIZE(stack->entries); i++)
		stack->entries[i] &= ~(step_t)1;
}
