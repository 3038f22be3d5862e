/*
 * The hot loop. Nearly all of a trace is short TNT and TIP packets for near branches between blocks
 * that were met before. This loop does just that, out of registers, with the CYC and MTC packets
 * between them, and leaves all else undone for the careful code to find.
 */
#include "pt/walker.h"

/* The most that is read at a packet's start without a check. */
enum {
	READ_AHEAD = 9
};

struct sprint {
	const uint8_t *next, *limit;
	uint64_t tnt;
	struct block *block;
	step_t *out, *out_limit;
	uint64_t instructions;
};

static ALWAYS_INLINE bool at_tip(const struct sprint *sprint)
{
	/* Which of the compressions carry an address. */
	enum {
		WITH_ADDRESS = 1 << 1 | 1 << 2 | 1 << 3 | 1 << 4 | 1 << 6
	};

	uint8_t header = *sprint->next;
	return (header & PT_IP_HEADER_MASK) == PT_TIP_HEADER && (WITH_ADDRESS >> (header >> 5) & 1);
}

/* With no bits left: loads the next TNT, or stays before a TIP. False if neither is next. */
static ALWAYS_INLINE bool find_packet(struct sprint *sprint)
{
	if (unlikely(sprint->out >= sprint->out_limit))
		return false;

	for (; likely(sprint->next < sprint->limit); sprint->next++) {
		uint8_t header = *sprint->next;
		if (header & 1)
			return at_tip(sprint);
		if (likely(header > 2)) {
			sprint->tnt = pt_tnt_bits(header);
			sprint->next++;
			return true;
		}
		if (header)
			break;
	}
	return false;
}

static ALWAYS_INLINE void advance(struct sprint *sprint, struct block *next, step_t step)
{
	sprint->instructions += sprint->block->instructions;
	*sprint->out++ = step;
	sprint->block = next;
}

static ALWAYS_INLINE void follow_link(struct sprint *sprint, bool taken)
{
	advance(sprint, sprint->block->next[taken], sprint->block->step[taken]);
}

static ALWAYS_INLINE void follow_tip(struct sprint *sprint, struct pt_walker *walker)
{
	unsigned compression = *sprint->next >> 5;
	walker->last_ip = pt_expand_ip(compression, load_le(sprint->next + 1, 8), walker->last_ip);
	sprint->next += 1 + pt_ip_size(compression);

	const struct recent_target *target = graph_target(walker->trail.graph, walker->trail.space,
							  walker->last_ip, walker->mode.isa);
	advance(sprint, target->block, target->step);
}

/* Where the next bit leads as a compressed return. NULL if that is not known, or not true. */
static ALWAYS_INLINE struct block *return_target(const struct sprint *sprint,
						 const struct pt_walker *walker)
{
	const struct pt_return_stack *returns = &walker->returns;

	if (unlikely(!(sprint->tnt >> 63) || !walker->clock.config->return_compression))
		return NULL;
	return returns->entries[returns->top % PT_RETURN_STACK_SIZE].block;
}

static ALWAYS_INLINE bool follow_return(struct sprint *sprint, struct pt_walker *walker)
{
	struct pt_return_stack *returns = &walker->returns;

	if (sprint->tnt == PT_TNT_EMPTY) {
		pt_pop_return(returns);
		follow_tip(sprint, walker);
		return true;
	}
	struct block *next = return_target(sprint, walker);
	if (unlikely(!next))
		return false;
	pt_pop_return(returns);
	sprint->tnt <<= 1;
	advance(sprint, next, step_to(next, true));
	return true;
}

/* Steps that use no bit are not bounded by the size of a TNT, so each checks for room. */
static ALWAYS_INLINE bool follow_without_bit(struct sprint *sprint, struct pt_walker *walker,
					     enum gait gait)
{
	if (unlikely(sprint->out >= sprint->out_limit))
		return false;

	if (gait == GAIT_JUMP || gait == GAIT_CALL) {
		if (gait == GAIT_CALL)
			pt_push_return(&walker->returns, sprint->block);
		follow_link(sprint, true);
		return true;
	}
	/* With bits left the TIP was deferred, and is yet to be checked for. */
	if (unlikely(sprint->next >= sprint->limit || !at_tip(sprint)))
		return false;
	if (gait == GAIT_INDIRECT_CALL)
		pt_push_return(&walker->returns, sprint->block);
	follow_tip(sprint, walker);
	return true;
}

static ALWAYS_INLINE bool follow_block(struct sprint *sprint, struct pt_walker *walker)
{
	enum gait gait = block_gait(sprint->block);

	if (likely(gait == GAIT_CONDITIONAL)) {
		if (unlikely(sprint->tnt == PT_TNT_EMPTY))
			return false;
		follow_link(sprint, sprint->tnt >> 63);
		sprint->tnt <<= 1;
		return true;
	}
	if (gait == GAIT_RETURN)
		return follow_return(sprint, walker);
	return likely(gait > GAIT_CAREFUL) && follow_without_bit(sprint, walker, gait);
}

static ALWAYS_INLINE void update_trail(const struct sprint *sprint, struct trail *trail)
{
	trail->block = sprint->block;
	trail->instructions = sprint->instructions;
	trail->batch->steps.count = sprint->out - trail->batch->steps.items;
}

/* An MTC, or a CYC of up to two bytes that no overflow has cut. Else its size is 0. */
static ALWAYS_INLINE struct pt_packet parse_timing(const uint8_t *data)
{
	if ((data[0] & 7) == 3)
		return (struct pt_packet){.type = PT_CYC, .size = 1, .payload = data[0] >> 3};
	if ((data[0] & 7) == 7 && !(data[1] & 1) && data[2] != 0xf3)
		return (struct pt_packet){
			.type = PT_CYC, .size = 2, .payload = data[0] >> 3 | data[1] << 4};
	if (data[0] == PT_MTC_HEADER)
		return (struct pt_packet){.type = PT_MTC, .size = 2, .payload = data[1]};
	return (struct pt_packet){0};
}

/* Returns the first byte after the timing packets at `next`. */
static const uint8_t *read_clock(struct pt_walker *walker, const uint8_t *next,
				 const uint8_t *limit)
{
	for (struct pt_packet packet; next < limit && (packet = parse_timing(next)).size;) {
		walker->cursor.next = next += packet.size;
		if (packet.type == PT_CYC ? pt_clock_take_cyc(&walker->clock, packet.payload)
					  : pt_clock_update(&walker->clock, &packet,
							    walker->after_cyc, &walker->cursor))
			pt_report_clock_reading(walker);
		walker->after_cyc = packet.type == PT_CYC;
	}
	return next;
}

/* Whether the packet at hand is the one that the current block needs. */
static ALWAYS_INLINE bool packet_fits(const struct sprint *sprint, const struct pt_walker *walker)
{
	enum gait gait = block_gait(sprint->block);

	if (sprint->tnt == PT_TNT_EMPTY)
		return gait >= GAIT_RETURN;
	return gait == GAIT_CONDITIONAL || (gait == GAIT_RETURN && return_target(sprint, walker));
}

/* Takes timing packets, and goes on to the branch that they stamp. False if that needs care. */
static ALWAYS_INLINE bool follow_clock(struct sprint *sprint, struct pt_walker *walker)
{
	struct trail *trail = &walker->trail;
	const uint8_t *start = sprint->next;

	update_trail(sprint, trail);
	if (walker->setup->inputs.options.cycle_marks || trail_batch_is_full(trail))
		return false;
	sprint->next = read_clock(walker, start, sprint->limit);
	if (sprint->next == start || !find_packet(sprint))
		return false;
	walker->after_cyc = false;

	while (block_gait(sprint->block) == GAIT_JUMP || block_gait(sprint->block) == GAIT_CALL)
		if (!follow_without_bit(sprint, walker, block_gait(sprint->block)))
			return false;
	/* The sideband can change the code that lies ahead. */
	if (!packet_fits(sprint, walker) ||
	    (walker->setup->timed && walker->clock.now >= walker->timing.next_record))
		return false;

	update_trail(sprint, trail);
	trail->ran = sprint->block->instructions - 1;
	pt_report_time(walker);
	trail->ran = 0;
	return true;
}

void pt_sprint(struct pt_walker *walker)
{
	struct trail *trail = &walker->trail;
	struct pt_cursor *cursor = &walker->cursor;
	if (cursor->end - cursor->next <= READ_AHEAD)
		return;

	step_t *steps = trail->batch->steps.items, *first = steps + trail->batch->steps.count;
	const struct block *first_block = trail->block;
	struct sprint sprint = {
		.next = cursor->next,
		.limit = cursor->end - READ_AHEAD,
		.tnt = walker->tnt,
		.block = trail->block,
		.out = first,
		.out_limit = steps + MIN(walker->trail.full_steps, BATCH_STEPS),
		.instructions = trail->instructions,
	};

	while ((sprint.tnt != PT_TNT_EMPTY || find_packet(&sprint) ||
		follow_clock(&sprint, walker)) &&
	       follow_block(&sprint, walker))
		;

	if (sprint.out > first + 1)
		walker->last_flags =
			block_flags(graph_block(trail->graph, step_block_id(sprint.out[-2])));
	else if (sprint.out > first)
		walker->last_flags = block_flags(first_block);
	cursor->next = sprint.next;
	walker->tnt = sprint.tnt;
	update_trail(&sprint, trail);
}
