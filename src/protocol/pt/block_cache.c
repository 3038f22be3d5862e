#include "protocol/pt/block_cache.h"

#include "base/pages.h"

/* Room costs only addresses until it is used, and a table that is outgrown is planned anew. */
enum {
	FIRST_CAPACITY = TUNED(1 << 19, 1 << 4),
	GROWTH = TUNED(4, 2),
};

_Static_assert(sizeof(struct stride) * BLOCKS_A_SLAB * MAX_SLABS <= UINT32_MAX,
	       "a link should hold any place");

static size_t table_size(stride_place_t end)
{
	return sizeof(struct stride_table) + end;
}

static struct stride_table *new_table(stride_place_t needed, struct stride_table *outgrown)
{
	stride_place_t end = FIRST_CAPACITY * sizeof(struct stride);
	while (end < needed)
		end *= GROWTH;

	struct stride_table *table = pages_new(table_size(end));
	if (!table)
		return NULL;
	table->outgrown = outgrown;
	table->end = end;
	return table;
}

struct stride_table *strides_cover(struct stride_table *_Atomic *latest, const struct graph *graph)
{
	stride_place_t needed = graph_block_count(graph) * sizeof(struct stride);
	struct stride_table *table = *latest;

	while (unlikely(!table || table->end < needed)) {
		struct stride_table *larger = new_table(needed, table);
		if (!larger || atomic_compare_exchange_strong(latest, &table, larger))
			return larger;
		pages_free(larger, table_size(larger->end));
	}
	return table;
}

void strides_free(struct stride_table *latest)
{
	for (struct stride_table *older; latest; latest = older) {
		older = latest->outgrown;
		pages_free(latest, table_size(latest->end));
	}
}

/* A stride that no other thread can see yet. */
struct draft {
	enum stride_kind kind;
	step_t ways[2], jumps[STRIDE_JUMPS], way_back;
	unsigned jump_count, instructions, last_block_instructions;
	int depth_change;
};

static bool has_room_for(const struct draft *draft, enum gait gait)
{
	bool jumps = gait == GAIT_JUMP || gait == GAIT_CALL;
	bool uses_stack = gait == GAIT_CALL || gait == GAIT_INDIRECT_CALL || gait == GAIT_RETURN;

	return gait > GAIT_CAREFUL && !(jumps && draft->jump_count == STRIDE_JUMPS) &&
	       !(uses_stack && draft->way_back);
}

static void add_block(struct draft *draft, const struct block *block, enum gait gait)
{
	draft->instructions += block->instructions;
	draft->last_block_instructions = block->instructions;
	if (gait == GAIT_CALL || gait == GAIT_INDIRECT_CALL) {
		draft->way_back = step_to(block->next[false], true);
		draft->depth_change = 1;
	}

	if (gait == GAIT_JUMP || gait == GAIT_CALL) {
		draft->jumps[draft->jump_count++] = block->step[true];
	} else if (gait == GAIT_CONDITIONAL) {
		draft->kind = STRIDE_CONDITIONAL;
		memcpy(draft->ways, block->step, sizeof(draft->ways));
	} else if (gait == GAIT_RETURN) {
		draft->kind = STRIDE_RETURN;
		draft->depth_change = -1;
	} else {
		draft->kind = STRIDE_INDIRECT;
	}
}

static struct draft draft_from(const struct block *block)
{
	struct draft draft = {.kind = STRIDE_UNDECIDED};

	for (; draft.kind == STRIDE_UNDECIDED; block = block->next[true]) {
		enum gait gait = block_gait(block);
		if (!has_room_for(&draft, gait))
			break;
		add_block(&draft, block, gait);
	}
	return draft;
}

/* Another thread can have added blocks since the table was chosen. */
static bool stays_within(const struct draft *draft, const struct stride_table *table)
{
	step_t highest = MAX(draft->way_back, MAX(draft->ways[false], draft->ways[true]));

	for (unsigned i = 0; i < draft->jump_count; i++)
		highest = MAX(highest, draft->jumps[i]);
	return stride_place(highest) < table->end;
}

static void publish(struct stride *stride, const struct draft *draft)
{
	stride->depth_change = (int8_t)draft->depth_change;
	stride->jump_count = draft->jump_count;
	stride->instructions = draft->instructions;
	stride->last_block_instructions = draft->last_block_instructions;
	stride->way_back = draft->way_back;
	memcpy(stride->jumps, draft->jumps, sizeof(stride->jumps));
	for (size_t i = 0; i < ARRAY_SIZE(stride->links); i++)
		atomic_store_explicit(&stride->links[i], stride_place(draft->ways[i]),
				      memory_order_release);
	atomic_store_explicit(&stride->kind, draft->kind, memory_order_release);
}

bool strides_plan(struct stride_table *table, const struct graph *graph, stride_place_t place)
{
	struct stride *stride = stride_at(table->strides, place);
	struct draft draft = draft_from(graph_block(graph, stride_block_id(place)));
	uint8_t unplanned = STRIDE_UNPLANNED;

	if (!draft.instructions || !stays_within(&draft, table) ||
	    !atomic_compare_exchange_strong(&stride->kind, &unplanned, STRIDE_IN_PLANNING))
		return false;
	publish(stride, &draft);
	return true;
}
