#include "protocol/pt/hot_loop.h"

/* The longest TNT has 47 bits, and room is checked for only between packets. */
_Static_assert((47 + 2) * (ENTRY_JUMPS + 1) <= BATCH_SLACK, "a TNT's steps should fit the slack");

#define TNT_BYTE(h) ((h)&1 || (h) <= 2 ? 0 : ((h) | 1) << (__builtin_clz((h) | 1) - 23) & 0xff)
#define TNT_4(h) TNT_BYTE(h), TNT_BYTE((h) + 1), TNT_BYTE((h) + 2), TNT_BYTE((h) + 3)
#define TNT_16(h) TNT_4(h), TNT_4((h) + 4), TNT_4((h) + 8), TNT_4((h) + 12)
#define TNT_64(h) TNT_16(h), TNT_16((h) + 16), TNT_16((h) + 32), TNT_16((h) + 48)
#define TIP(compression) ((compression) << 5 | PT_TIP_HEADER)

/* What the first byte of a packet says. It is one object, so that one register reaches it all. */
static const struct {
	/* The top byte of pt_tnt_bits(), or 0 for any other packet than a short TNT. */
	uint8_t tnt[256];
	/* 0 for any other packet than a TIP with an address. */
	uint8_t tip_size[256];
	uint64_t tip_mask[10];
} headers = {
	.tnt = {TNT_64(0), TNT_64(64), TNT_64(128), TNT_64(192)},
	.tip_size = {[TIP(1)] = 3, [TIP(2)] = 5, [TIP(3)] = 7, [TIP(4)] = 7, [TIP(6)] = 9},
	.tip_mask = {[3] = 0xffff, [5] = 0xffffffff, [7] = 0xffffffffffff, [9] = UINT64_MAX},
};

/* False if it stops with bits left. */
static ALWAYS_INLINE bool follow_bits(struct fast_path *fast, struct pt_walker *walker)
{
	do {
		bool taken = fast->tnt >> 63;
		const struct cache_entry *entry = entry_ahead(fast);
		KEEP_COMPUTED(entry);
		fast->place = entry_link(fast->entries, fast->place, taken);

		step_t step;
		if (likely(link_is_place(fast->place))) {
			step = entry->ways[taken];
		} else if (likely(fast->place == ENTRY_RETURN &&
				  (step = return_step(fast, walker)))) {
			fast->place = entry_place(step);
		} else {
			/* A copy of the old place would cost a cycle in every turn. */
			fast->place = (const char *)entry - (const char *)fast->entries;
			return false;
		}
		run_through(fast, walker, entry, step);
		fast->tnt <<= 1;
	} while (fast->tnt != PT_TNT_EMPTY);
	return true;
}

/* For any IP packet with an address. */
static ALWAYS_INLINE uint64_t expand_ip(const uint8_t *packet, size_t size, uint64_t last_ip)
{
	uint64_t payload = load_le(packet + 1, 8);

	if (unlikely(*packet >> 5 == 3))
		return pt_expand_ip(3, payload, 0);
	return last_ip ^ ((last_ip ^ payload) & headers.tip_mask[size]);
}

static ALWAYS_INLINE const struct recent_target *recent_target(struct pt_walker *walker,
							       uint64_t address)
{
	return graph_find_recent(walker->flow.graph, walker->flow.space, address, walker->mode.isa);
}

/* A TIP is next. False if the entry ahead takes none, or if the target is not a recent one. */
static ALWAYS_INLINE bool follow_recent_tip(struct fast_path *fast, struct pt_walker *walker)
{
	size_t size = headers.tip_size[*fast->next];
	uint64_t address = expand_ip(fast->next, size, walker->last_ip);
	const struct recent_target *target = recent_target(walker, address);

	if (unlikely(!target) || unlikely(!entry_takes_tip(entry_ahead(fast))))
		return false;
	step_t step = target->step;
	fast->next += size;
	walker->last_ip = address;
	run_through(fast, walker, entry_ahead(fast), step);
	fast->place = entry_place(step);
	return true;
}

/* A short TNT is next. False if it stops with bits left. `stamped` is the last reading's step. */
static ALWAYS_INLINE bool follow_tnt(struct fast_path *fast, struct pt_walker *walker,
				     const step_t *stamped)
{
	fast->tnt = (uint64_t)headers.tnt[*fast->next++] << 56;
	while (unlikely(!follow_bits(fast, walker))) {
		/* A reading is taken back if the entry that it counted on does not take the bit. */
		if (stamped && stamped >= fast->out)
			return false;
		if (!pass_jumps(fast, walker) &&
		    !(meets_deferred_tip(fast) && follow_recent_tip(fast, walker)))
			return false;
	}
	return true;
}

/* Takes an IP packet of this kind. Gives its address, or 0 for anything else. */
static ALWAYS_INLINE uint64_t read_ip(const uint8_t **next, uint8_t kind, uint64_t last_ip)
{
	const uint8_t *packet = *next;
	size_t size = headers.tip_size[*packet ^ kind ^ PT_TIP_HEADER];

	*next += size;
	return likely(size) ? expand_ip(packet, size, last_ip) : 0;
}

static ALWAYS_INLINE const uint8_t *read_pause(const struct fast_path *fast, uint64_t last_ip,
					       struct pt_pause *pause)
{
	const uint8_t *next = fast->next;

	pause->left_for = read_ip(&next, PT_TIP_PGD_HEADER, last_ip);
	next = skip_padding(next, fast->limit);
	if (unlikely(!pause->left_for || next >= fast->limit))
		return NULL;
	pause->resumed_at = read_ip(&next, PT_TIP_PGE_HEADER, pause->left_for);
	return likely(pause->resumed_at) ? next : NULL;
}

const uint8_t *pt_read_pause(const struct fast_path *fast, uint64_t last_ip, struct pt_pause *pause)
{
	return fast->next < fast->limit ? read_pause(fast, last_ip, pause) : NULL;
}

/*
 * Does all that pt_take_pause() would, if pt_pauses_are_plain(). Under an address filter, a pause
 * can come every few branches. `state` is what `fast` is a copy of.
 */
static ALWAYS_INLINE bool follow_plain_pause(struct fast_path *fast, struct fast_path *state,
					     struct pt_walker *walker)
{
	struct batch *batch = walker->flow.batch;
	struct pt_pause pause;
	const uint8_t *end = read_pause(fast, walker->last_ip, &pause);
	if (unlikely(!end || batch->marks.count + 2 >= state->most_marks ||
		     !entry_takes_tip(entry_ahead(fast))))
		return false;

	const struct block *block = block_after_jumps(fast, walker->flow.graph, pause.left_for);
	const struct recent_target *outside = recent_target(walker, pause.left_for);
	const struct recent_target *inside = recent_target(walker, pause.resumed_at);
	if (unlikely(!block || !outside || !inside))
		return false;

	run_up(fast, walker, entry_ahead(fast));
	fast->next = end;
	fast->place = entry_place(inside->step);
	state->first = fast->out;
	state->origin = inside->block;
	walker->last_ip = pause.resumed_at;
	walker->last_flags = block_flags(block);

	struct mark *marks = batch->marks.items + batch->marks.count;
	uint32_t position = fast->out - batch->steps.items;
	marks[0] = (struct mark){.position = position,
				 .kind = MARK_BRANCH,
				 .ran = block->instructions,
				 .flags = walker->last_flags | BRANCH_TRACE_END,
				 .block = step_block_id(outside->step),
				 .from = block_last_address(block),
				 .to = pause.left_for};
	marks[1] = (struct mark){.position = position,
				 .kind = MARK_BRANCH,
				 .flags = BRANCH | BRANCH_TRACE_BEGIN,
				 .block = step_block_id(inside->step),
				 .to = pause.resumed_at};
	batch->marks.count += 2;
	return true;
}

/* The hot loops work on a copy, which can live in registers. This is all that they change. */
static ALWAYS_INLINE void keep_progress(struct fast_path *state, const struct fast_path *copy)
{
	state->next = copy->next;
	state->tnt = copy->tnt;
	state->place = copy->place;
	state->vacant = copy->vacant;
	state->out = copy->out;
	state->instructions = copy->instructions;
}

void pt_run_bits(struct fast_path *state, struct pt_walker *walker)
{
	struct fast_path fast = *state;

	follow_bits(&fast, walker);
	keep_progress(state, &fast);
}

static ALWAYS_INLINE bool follow_packet(struct fast_path *fast, struct fast_path *state,
					struct pt_walker *walker)
{
	size_t header = *fast->next;

	if (headers.tnt[header])
		return follow_tnt(fast, walker, NULL);
	if (headers.tip_size[header])
		return likely(follow_recent_tip(fast, walker)) || pass_jumps(fast, walker);
	if (header)
		return (header & PT_IP_HEADER_MASK) == PT_TIP_PGD_HEADER &&
		       follow_plain_pause(fast, state, walker);
	fast->next += count_padding(fast->next);
	return true;
}

void pt_run_packets(struct fast_path *state, struct pt_walker *walker)
{
	struct fast_path fast = *state;

	if (fast.tnt == PT_TNT_EMPTY || follow_bits(&fast, walker))
		while (likely(fast.out < state->out_limit && fast.next < state->limit) &&
		       likely(follow_packet(&fast, state, walker)))
			;
	keep_progress(state, &fast);
}

void pt_run_counted_packets(struct fast_path *state, struct pt_walker *walker,
			    struct readings *readings, uint64_t most_cycles)
{
	struct fast_path fast = *state;
	struct reading *reading = readings->items;
	uint64_t cycles = walker->clock.cycles;
	const step_t *stamped = NULL;
	/* A CYC here has up to two bytes, and a reading takes at least two. */
	const uint8_t *limit = fast.next + MIN(fast.limit - 2 - fast.next,
					       2 * (ptrdiff_t)ARRAY_SIZE(readings->items));

	fast.tnt = PT_TNT_EMPTY;
	while (likely(fast.out < state->out_limit && fast.next < limit)) {
		size_t header = *fast.next;

		if (likely((header & 3) == 3)) {
			/* If an overflow has cut this CYC, no TNT or TIP follows it. */
			size_t goes_on = header >> 2 & 1, high = fast.next[1] & -goes_on;
			cycles += (header >> 3) + (high << 4);
			if (unlikely(high & 1) || unlikely(cycles >= most_cycles) ||
			    unlikely(!entry_is_planned(entry_ahead(&fast))))
				break;
			stamped = fast.out + entry_ahead(&fast)->jump_count;
			*reading++ =
				(struct reading){cycles, stamped, fast.instructions, fast.next};
			fast.next += 1 + goes_on;
		} else if (!header) {
			fast.next += count_padding(fast.next);
			continue;
		}
		if (unlikely(likely(headers.tnt[*fast.next])
				     ? !follow_tnt(&fast, walker, stamped)
				     : !headers.tip_size[*fast.next] ||
					       !follow_recent_tip(&fast, walker)))
			break;
	}
	if (stamped && stamped >= fast.out) {
		fast.next = (--reading)->cyc;
		fast.tnt = PT_TNT_EMPTY;
	}
	keep_progress(state, &fast);
	readings->count = reading - readings->items;
}
