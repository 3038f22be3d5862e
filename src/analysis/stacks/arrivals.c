#include "analysis/stacks/arrivals.h"

#include "flow/flow.h"

enum {
	/* Growing stops all threads, and pages cost nothing until they are used. */
	FIRST_CAPACITY = TUNED(1 << 17, 1 << 4),
	GROWTH = 4,
};

bool arrivals_grow(struct arrivals *arrivals)
{
	size_t count = arrivals->capacity;
	size_t capacity =
		MAX(MAX(count * GROWTH, FIRST_CAPACITY), graph_block_count(arrivals->graph));
	struct arrival *items = calloc(capacity, sizeof(*items));
	void *summaries = calloc(capacity, sizeof(struct block_summary));
	void *entered = calloc(capacity, sizeof(struct function *));
	void *parts = calloc(arrivals->inlined ? capacity : 1, sizeof(struct block_parts *));

	if (!items || !summaries || !entered || !parts) {
		free(parts);
		free(items);
		free(summaries);
		free(entered);
		return false;
	}
	if (count) {
		memcpy(items, arrivals->items, count * sizeof(*items));
		memcpy(summaries, (void *)arrivals->summaries,
		       count * sizeof(struct block_summary));
		memcpy(entered, (void *)arrivals->entered, count * sizeof(struct function *));
	}
	if (count && arrivals->inlined)
		memcpy(parts, arrivals->parts, count * sizeof(struct block_parts *));
	arrivals_free(arrivals);
	arrivals->capacity = capacity;
	arrivals->items = items;
	arrivals->summaries = summaries;
	arrivals->entered = entered;
	arrivals->parts = parts;
	return true;
}

void arrivals_free(struct arrivals *arrivals)
{
	free((void *)arrivals->summaries);
	free(arrivals->items);
	free((void *)arrivals->entered);
	free(arrivals->parts);
}

/*
 * A block can be arrived at before it has been read, so its summary is kept only once it has. No
 * member is written twice, as other threads may be using it.
 */
static struct block_summary fill(struct arrivals *arrivals, uint32_t id, bool is_reader)
{
	const struct block *block = graph_block(arrivals->graph, id);
	struct arrival *arrival = &arrivals->items[id];

	if (!arrival->function) {
		arrival->block = block;
		arrival->address = block->address;
		arrival->function = functions_holding(arrivals->functions, block, is_reader,
						      &arrival->is_entry);
	}
	if (!arrival->function)
		return (struct block_summary){0};

	struct block_summary summary = {.key = (arrival->function->id + 1) << 1};
	if (!block_is_read(block))
		return summary;
	if (arrivals->inlined && !inlined_code_divide(arrivals->inlined, arrivals->functions, block,
						      &arrivals->parts[id]))
		return (struct block_summary){0};
	arrival->size = block->size;
	arrival->kind = block->kind;
	summary.instructions = block->instructions;
	if ((block_flags(block) & (BRANCH_CALL | BRANCH_RETURN)) ||
	    (arrivals->inlined && arrivals->parts[id]))
		summary.key |= SUMMARY_CALLS_OR_RETURNS;
	atomic_store_explicit(&arrivals->summaries[id], summary, memory_order_release);
	return summary;
}

struct block_summary arrivals_fill(struct arrivals *arrivals, uint32_t id, bool is_reader)
{
	pthread_mutex_lock(&arrivals->lock);
	struct block_summary summary = summary_if_known(arrivals->summaries, id);
	if (!summary.key)
		summary = fill(arrivals, id, is_reader);
	pthread_mutex_unlock(&arrivals->lock);
	return summary;
}

const struct function *arrivals_fill_entered(struct arrivals *arrivals, const struct block *block)
{
	pthread_mutex_lock(&arrivals->lock);
	const struct function *function = functions_entered_at(arrivals->functions, block);
	pthread_mutex_unlock(&arrivals->lock);
	atomic_store_explicit(&arrivals->entered[block->id], function, memory_order_release);
	return function;
}
