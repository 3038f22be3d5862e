/*
 * The hot loops. Nearly all of a trace is short TNT and TIP packets for near branches between
 * blocks that were met before. These loops do just that, and call nothing, so they have all the
 * registers to themselves. They stop before anything else, which fast_path.c then looks at.
 */
#pragma once

#include "protocol/pt/walker.h"

/* The walker's place while the fast path runs. Its other state stays in the walker. */
struct fast_path {
	const uint8_t *next, *limit;
	uint64_t tnt;
	struct block_cache *table;
	struct cache_entry *entries;
	entry_place_t place;
	/* Of the return stack. */
	uint8_t vacant;
	bool compresses_returns;
	step_t *out, *out_limit;
	uint64_t instructions;
	/* The batch's offsets, from the first time that was marked. Until then NULL. */
	uint32_t *step_times;
	/* The first step since the start or the last pause, and the block that it left. */
	const step_t *first;
	const struct block *origin;
	/* Below this count of marks there is room for a plain pause. 0 if pauses need care. */
	size_t most_marks;
};

/* A CYC and the packet that it stamps, which has been followed but has no time yet. */
struct reading {
	/* Since the clock's base. */
	uint64_t cycles;
	/* The first step that the packet decided, and the instructions before that step's entry. */
	const step_t *step;
	uint64_t instructions;
	const uint8_t *cyc;
};

struct readings {
	size_t count;
	struct reading items[TUNED(256, 8)];
};

/* Follows any bits that are left, and then all the packets that it can, with their pauses. */
void pt_run_packets(struct fast_path *state, struct pt_walker *walker);

/*
 * The same for packets that can have a CYC before them, up to a count of cycles. No bits may be
 * left. A CYC is taken only together with its packet.
 */
void pt_run_counted_packets(struct fast_path *state, struct pt_walker *walker,
			    struct readings *readings, uint64_t most_cycles);

/* Follows the bits that are left, and no further packet. */
void pt_run_bits(struct fast_path *state, struct pt_walker *walker);

/* Gives where the pause at `next` ends, or NULL if none is there. */
const uint8_t *pt_read_pause(const struct fast_path *fast, uint64_t last_ip,
			     struct pt_pause *pause);

/* Up to 7 bytes. The hardware pads often, by amounts that a loop over them would mispredict. */
static ALWAYS_INLINE unsigned count_padding(const uint8_t *data)
{
	return __builtin_ctzll(load_le(data, 8) | UINT64_C(1) << 56) / 8;
}

static ALWAYS_INLINE const uint8_t *skip_padding(const uint8_t *next, const uint8_t *limit)
{
	while (next < limit && !*next)
		next += count_padding(next);
	return next;
}

static ALWAYS_INLINE const struct cache_entry *entry_ahead(const struct fast_path *fast)
{
	return entry_at(fast->entries, fast->place);
}

/* Takes all of an entry but the step that the trace decides. It writes more than it may keep. */
static ALWAYS_INLINE void run_up(struct fast_path *fast, struct pt_walker *walker,
				 const struct cache_entry *entry)
{
	memcpy(fast->out, entry->jumps, sizeof(entry->jumps));
	fast->out += entry->jump_count;
	/* Without a call, this clears the entry that a return before has left. */
	walker->returns.entries[fast->vacant] = entry->way_back;
	fast->vacant += entry->depth_change;
	fast->instructions += entry->instructions;
}

/* Takes all of an entry, with the step that the trace has decided. */
static ALWAYS_INLINE void run_through(struct fast_path *fast, struct pt_walker *walker,
				      const struct cache_entry *entry, step_t step)
{
	run_up(fast, walker, entry);
	fast->out++;
	KEEP_COMPUTED(fast->out);
	fast->out[-1] = step;
}

/* The step that the next bit makes as a compressed return. 0 if that is not known, or not true. */
static ALWAYS_INLINE step_t return_step(const struct fast_path *fast,
					const struct pt_walker *walker)
{
	step_t back = walker->returns.entries[(uint8_t)(fast->vacant - 1)];

	return likely(step_is_taken(back) & fast->tnt >> 63 & fast->compresses_returns) &&
			       entry_place(back)
		       ? back
		       : 0;
}

/* Passes an entry that the trace does not decide. False for another, or if the batch is full. */
static ALWAYS_INLINE bool pass_jumps(struct fast_path *fast, struct pt_walker *walker)
{
	if (entry_kind(entry_ahead(fast)) != ENTRY_UNDECIDED || fast->out >= fast->out_limit)
		return false;
	run_up(fast, walker, entry_ahead(fast));
	fast->place = entry_place(fast->out[-1]);
	return true;
}

/* An indirect branch among the bits of a TNT has its TIP after that packet. */
static ALWAYS_INLINE bool meets_deferred_tip(const struct fast_path *fast)
{
	return entry_kind(entry_ahead(fast)) == ENTRY_INDIRECT && fast->out < fast->out_limit &&
	       fast->next < fast->limit && pt_is_tip(*fast->next);
}

/* The block that the jumps of a planned entry end at. NULL if one of them goes to the address. */
static ALWAYS_INLINE const struct block *
block_after_jumps(const struct fast_path *fast, const struct graph *graph, uint64_t address)
{
	const struct block *block = graph_block(graph, entry_block_id(fast->place));

	for (unsigned i = 0; i < entry_ahead(fast)->jump_count; i++) {
		block = block->next[true];
		if (unlikely(block->address == address))
			return NULL;
	}
	return block;
}
