#include "analysis/stacks/block_info.h"

bool block_facts_cover(struct block_facts *facts)
{
	size_t count = graph_block_count(facts->graph);

	return vector_extend_to(&facts->passages, count) &&
	       vector_extend_to(&facts->arrivals, count);
}

void block_facts_free(struct block_facts *facts)
{
	vector_free(&facts->passages);
	vector_free(&facts->arrivals);
}

/* A block can be arrived at before it has been read, so its passage is kept only once it has. */
struct passage block_facts_learn(struct block_facts *facts, uint32_t id)
{
	const struct block *block = graph_block(facts->graph, id);
	struct arrival *arrival = &facts->arrivals.items[id];

	*arrival = (struct arrival){.block = block, .address = block->address};
	arrival->function = functions_holding(facts->functions, block, &arrival->is_entry);
	if (!arrival->function)
		return (struct passage){0};

	struct passage passage = {.key = (arrival->function->index + 1) << 1};
	if (!block_is_read(block))
		return passage;
	arrival->size = block->size;
	arrival->kind = block->kind;
	passage.instructions = block->instructions;
	if (block_flags(block) & (BRANCH_CALL | BRANCH_RETURN))
		passage.key |= PASSAGE_TURNS;
	return facts->passages.items[id] = passage;
}
