#include "analysis/stacks/block_info.h"

bool call_block_info_cover(struct call_block_info *info)
{
	size_t count = graph_block_count(info->graph);

	return vector_extend_to(&info->summaries, count) &&
	       vector_extend_to(&info->arrivals, count);
}

void call_block_info_free(struct call_block_info *info)
{
	vector_free(&info->summaries);
	vector_free(&info->arrivals);
}

/* A block can be arrived at before it has been read, so its summary is kept only once it has. */
struct block_summary call_block_info_fill(struct call_block_info *info, uint32_t id)
{
	const struct block *block = graph_block(info->graph, id);
	struct arrival *arrival = &info->arrivals.items[id];

	*arrival = (struct arrival){.block = block, .address = block->address};
	arrival->function = functions_holding(info->functions, block, &arrival->is_entry);
	if (!arrival->function)
		return (struct block_summary){0};

	struct block_summary summary = {.key = (arrival->function->index + 1) << 1};
	if (!block_is_read(block))
		return summary;
	arrival->size = block->size;
	arrival->kind = block->kind;
	summary.instructions = block->instructions;
	if (block_flags(block) & (BRANCH_CALL | BRANCH_RETURN))
		summary.key |= SUMMARY_CALLS_OR_RETURNS;
	return info->summaries.items[id] = summary;
}
