/*
 * How often each instruction ran, where its branch went, and its share of the time or the cycles.
 * One pass counts by block, and block_counts_visit() then goes through the instructions.
 *
 * The trace reads its clock only now and then. What passed between two readings is shared evenly
 * among the instructions that ran between them. What passed while the trace was off is left out.
 */
#pragma once

#include "analysis/weight.h"
#include "base/table.h"

enum {
	/* Amounts are in so many parts of the weight's unit, as whole numbers add up in any order.
	 */
	AMOUNT_PARTS = 1 << 10
};

static inline uint64_t amount_in_units(uint64_t amount)
{
	return (amount + AMOUNT_PARTS / 2) / AMOUNT_PARTS;
}

/* Where an indirect branch went. */
struct branch_target {
	const struct block *block;
	uint64_t count;
	struct branch_target *next;
};

/* Set the first two members and zero the rest. It must not outlive the session. */
struct block_counts {
	/* Not the usual one. */
	enum weight weight;
	bool keeps_targets;

	/* Of all that ran. */
	uint64_t instructions, amount;

	/* Emulated time is a nanosecond an instruction. */
	bool is_modelled;
	const struct graph *graph;
	VECTOR(struct block_count) blocks;
	struct table targets;
	struct arena arena;
};

MUST_CHECK struct hwt_error *block_counts_gather(struct block_counts *counts,
						 struct session *session);

struct counted_instruction {
	const struct block *block;
	uint64_t address;
	uint8_t size;
	uint64_t runs;
	/* 0 if the weight is instructions. */
	uint64_t amount;
	/* The rest is of a block's last instruction. */
	bool is_last;
	uint64_t taken;
	const struct branch_target *targets;
};

/* False ends the visits. */
typedef bool instruction_visitor(void *context, const struct counted_instruction *instruction);

/* In no order. Blocks overlap, so an instruction can come several times, with counts that add up.
 */
bool block_counts_visit(const struct block_counts *counts, instruction_visitor *visit,
			void *context);

void block_counts_free(struct block_counts *counts);
