#include "protocol/pt/block_cache.h"

#include "base/memory.h"

/* Room costs only addresses until it is used, and a table that is outgrown is planned anew. */
enum {
	FIRST_CAPACITY = TUNED(1 << 19, 1 << 4),
	GROWTH = TUNED(4, 2),
};

_Static_assert(sizeof(struct cache_entry) * BLOCKS_A_SLAB * MAX_SLABS <= UINT32_MAX,
	       "a link should hold any place");

static size_t table_size(entry_place_t end)
{
	return sizeof(struct block_cache) + end;
}

static struct block_cache *new_table(entry_place_t needed, struct block_cache *outgrown)
{
	entry_place_t end = FIRST_CAPACITY * sizeof(struct cache_entry);
	while (end < needed)
		end *= GROWTH;

	struct block_cache *table = pages_new(table_size(end));
	if (!table)
		return NULL;
	table->outgrown = outgrown;
	table->end = end;
	return table;
}

struct block_cache *block_cache_cover(struct block_cache *_Atomic *latest,
				      const struct graph *graph)
{
	entry_place_t needed = graph_block_count(graph) * sizeof(struct cache_entry);
	struct block_cache *table = *latest;

	while (unlikely(!table || table->end < needed)) {
		struct block_cache *larger = new_table(needed, table);
		if (!larger || atomic_compare_exchange_strong(latest, &table, larger))
			return larger;
		pages_free(larger, table_size(larger->end));
	}
	return table;
}

void block_cache_free(struct block_cache *latest)
{
	for (struct block_cache *older; latest; latest = older) {
		older = latest->outgrown;
		pages_free(latest, table_size(latest->end));
	}
}

/* An entry that no other thread can see yet. */
struct draft {
	enum entry_kind kind;
	step_t ways[2], jumps[ENTRY_JUMPS], way_back;
	unsigned jump_count, instructions;
	int depth_change;
};

static bool has_room_for(const struct draft *draft, enum fast_kind fast_kind)
{
	bool jumps = fast_kind == FAST_JUMP || fast_kind == FAST_CALL;
	bool uses_stack = fast_kind == FAST_CALL || fast_kind == FAST_INDIRECT_CALL ||
			  fast_kind == FAST_RETURN;

	return fast_kind > FAST_CAREFUL && !(jumps && draft->jump_count == ENTRY_JUMPS) &&
	       !(uses_stack && draft->way_back);
}

static void add_block(struct draft *draft, const struct block *block, enum fast_kind fast_kind)
{
	draft->instructions += block->instructions;
	if (fast_kind == FAST_CALL || fast_kind == FAST_INDIRECT_CALL) {
		draft->way_back = step_to(block->next[false], true);
		draft->depth_change = 1;
	}

	if (fast_kind == FAST_JUMP || fast_kind == FAST_CALL) {
		draft->jumps[draft->jump_count++] = block->step[true];
	} else if (fast_kind == FAST_CONDITIONAL) {
		draft->kind = ENTRY_CONDITIONAL;
		memcpy(draft->ways, block->step, sizeof(draft->ways));
	} else if (fast_kind == FAST_RETURN) {
		draft->kind = ENTRY_RETURN;
		draft->depth_change = -1;
	} else {
		draft->kind = ENTRY_INDIRECT;
	}
}

static struct draft draft_from(const struct block *block)
{
	struct draft draft = {.kind = ENTRY_UNDECIDED};

	for (; draft.kind == ENTRY_UNDECIDED; block = block->next[true]) {
		enum fast_kind fast_kind = block_fast_kind(block);
		if (!has_room_for(&draft, fast_kind))
			break;
		add_block(&draft, block, fast_kind);
	}
	return draft;
}

/* Another thread can have added blocks since the table was chosen. */
static bool stays_within(const struct draft *draft, const struct block_cache *table)
{
	step_t highest = MAX(draft->way_back, MAX(draft->ways[false], draft->ways[true]));

	for (unsigned i = 0; i < draft->jump_count; i++)
		highest = MAX(highest, draft->jumps[i]);
	return entry_place(highest) < table->end;
}

static void publish(struct cache_entry *entry, const struct draft *draft)
{
	entry->depth_change = (int8_t)draft->depth_change;
	entry->jump_count = draft->jump_count;
	entry->instructions = draft->instructions;
	entry->way_back = draft->way_back;
	memcpy(entry->jumps, draft->jumps, sizeof(entry->jumps));
	memcpy(entry->ways, draft->ways, sizeof(entry->ways));
	for (size_t i = 0; i < ARRAY_SIZE(entry->links); i++)
		atomic_store_explicit(&entry->links[i],
				      MAX(entry_place(draft->ways[i]), draft->kind),
				      memory_order_release);
}

bool block_cache_plan(struct block_cache *table, const struct graph *graph, entry_place_t place)
{
	struct cache_entry *entry = entry_at(table->entries, place);
	struct draft draft = draft_from(graph_block(graph, entry_block_id(place)));
	uint32_t unplanned = ENTRY_UNPLANNED;

	if (!draft.instructions || !stays_within(&draft, table) ||
	    !atomic_compare_exchange_strong(&entry->links[false], &unplanned, ENTRY_IN_PLANNING))
		return false;
	publish(entry, &draft);
	return true;
}
