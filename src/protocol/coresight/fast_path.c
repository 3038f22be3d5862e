/*
 * The hot loop. Nearly all of a trace is atoms, and the plain addresses of indirect branches,
 * between blocks that were met before. This loop does just that, out of registers, and leaves all
 * else undone for the careful code to find.
 */
#include "protocol/coresight/walker.h"

enum {
	/* The greatest pattern of a single atom. */
	ONE_E = 3
};

struct sprint {
	const uint8_t *next, *limit;
	uint32_t atoms;
	struct block *block;
	step_t *out, *out_limit;
	uint64_t instructions;
	struct graph *graph;
	space_t space;
};

/* What cannot change within a sprint. The usual one gets a loop of its own. */
struct mode {
	bool is_64_bit, uses_return_stack;
};

static ALWAYS_INLINE bool load_atoms(struct sprint *sprint)
{
	if (unlikely(sprint->next >= sprint->limit || sprint->out >= sprint->out_limit ||
		     *sprint->next < ETM_FIRST_ATOM_HEADER))
		return false;
	sprint->atoms = etm_atom_patterns[*sprint->next++ - ETM_FIRST_ATOM_HEADER];
	return true;
}

static ALWAYS_INLINE void advance(struct sprint *sprint, struct block *next, step_t step)
{
	sprint->instructions += sprint->block->instructions;
	*sprint->out++ = step;
	sprint->block = next;
	sprint->atoms >>= 1;
}

/* Reads the commonest forms of address, in the parser's notation. False for any other packet. */
static ALWAYS_INLINE bool read_address(struct sprint *sprint, const struct etm_parser *parser,
				       uint64_t *address)
{
	uint8_t header = *sprint->next;
	uint64_t bytes = load_le(sprint->next + 1, 8), last = parser->addresses[0];
	uint64_t low = (bytes & 0x7f) << 2;

	if (header >= ETM_MATCH_HEADER && header <= ETM_MATCH_HEADER + 2) {
		*address = parser->addresses[header - ETM_MATCH_HEADER];
		sprint->next += 1;
	} else if (header == ETM_SHORT_HEADER) {
		uint64_t longer = bytes >> 7 & 1, mask = 0x1ff | (-longer & 0x1fe00);
		*address = (last & ~mask) | ((low | (bytes & 0xff00) << 1) & mask);
		sprint->next += 2 + longer;
	} else if (header == ETM_32_BIT_HEADER && parser->is_64_bit) {
		*address = (last >> 32 << 32) | (bytes & 0xffff0000) | (bytes & 0x7f00) << 1 | low;
		sprint->next += 5;
	} else if (header == ETM_64_BIT_HEADER) {
		*address = (bytes >> 16 << 16) | (bytes & 0x7f00) << 1 | low;
		sprint->next += 9;
	} else {
		return false;
	}
	return true;
}

static ALWAYS_INLINE bool follow_address(struct sprint *sprint, struct etm_walker *walker,
					 struct mode mode)
{
	struct etm_parser *parser = &walker->cursor.parser;
	uint64_t address;

	if (unlikely(sprint->atoms != ONE_E || !read_address(sprint, parser, &address)))
		return false;
	parser->addresses[2] = parser->addresses[1];
	parser->addresses[1] = parser->addresses[0];
	parser->addresses[0] = address;
	walker->last_was_thumb = address & 1;

	const struct recent_target *target =
		graph_target(sprint->graph, sprint->space,
			     address & (mode.is_64_bit ? UINT64_MAX - 1 : UINT32_MAX - 1),
			     mode.is_64_bit ? ISA_A64 : etm_walker_isa(walker, address & 1));
	advance(sprint, target->block, target->step);
	return true;
}

/* One comparison, as a second would be mispredicted at each call. */
static ALWAYS_INLINE bool has_links(enum gait gait, bool uses_return_stack)
{
	unsigned last = uses_return_stack ? GAIT_CONDITIONAL : GAIT_CALL;

	return (unsigned)gait - GAIT_CONDITIONAL <= last - GAIT_CONDITIONAL;
}

static ALWAYS_INLINE bool follow_link(struct sprint *sprint, struct mode mode)
{
	const struct block *block = sprint->block;

	if (unlikely(!has_links(block_gait(block), mode.uses_return_stack)))
		return false;
	advance(sprint, block->next[sprint->atoms & 1], block->step[sprint->atoms & 1]);
	return true;
}

static ALWAYS_INLINE bool follow_last_atom(struct sprint *sprint, struct etm_walker *walker,
					   struct mode mode)
{
	enum gait gait = block_gait(sprint->block);

	if (unlikely(gait < GAIT_RETURN || (gait == GAIT_INDIRECT_CALL && mode.uses_return_stack)))
		return follow_link(sprint, mode);
	return follow_address(sprint, walker, mode);
}

/*
 * The atom before an address is nearly always an indirect branch's. The next header is at hand long
 * before the block is, so a choice that goes by the header costs less when it is mispredicted.
 */
static ALWAYS_INLINE bool follow_atoms(struct sprint *sprint, struct etm_walker *walker,
				       struct mode mode)
{
	if (*sprint->next >= ETM_FIRST_ATOM_HEADER) {
		do {
			if (!follow_link(sprint, mode))
				return false;
		} while (sprint->atoms != ETM_NO_ATOMS);
		return true;
	}
	while (sprint->atoms > ONE_E)
		if (!follow_link(sprint, mode))
			return false;
	return follow_last_atom(sprint, walker, mode);
}

static ALWAYS_INLINE void dash(struct sprint *state, struct etm_walker *walker, struct mode mode)
{
	struct sprint sprint = *state;

	if (sprint.atoms != ETM_NO_ATOMS || load_atoms(&sprint))
		while (follow_atoms(&sprint, walker, mode) && load_atoms(&sprint))
			;
	*state = sprint;
}

static NEVER_INLINE void dash_as_usual(struct sprint *sprint, struct etm_walker *walker)
{
	dash(sprint, walker, (struct mode){.is_64_bit = true});
}

static NEVER_INLINE void dash_in_any_mode(struct sprint *sprint, struct etm_walker *walker)
{
	dash(sprint, walker, (struct mode){walker->is_64_bit, walker->uses_return_stack});
}

/* False if something else has stopped the dash. */
static bool read_new_block(const struct sprint *sprint)
{
	return sprint->atoms != ETM_NO_ATOMS && !block_is_read(sprint->block) &&
	       graph_read(sprint->graph, sprint->space, sprint->block);
}

void etm_sprint(struct etm_walker *walker)
{
	struct trail *trail = &walker->path->trail;
	struct etm_cursor *cursor = &walker->cursor;
	step_t *steps = trail->batch->steps.items;

	/* So there is always room for one packet of atoms and the address after it. */
	if (cursor->end - cursor->next < ETM_MAX_PACKET_SIZE ||
	    trail->batch->steps.count >= BATCH_STEPS)
		return;
	struct sprint sprint = {
		.next = cursor->window + cursor->next,
		.limit = cursor->window + cursor->end - ETM_MAX_PACKET_SIZE,
		.atoms = walker->atoms,
		.block = trail->block,
		.out = steps + trail->batch->steps.count,
		.out_limit = steps + BATCH_STEPS,
		.instructions = trail->instructions,
		.graph = trail->graph,
		.space = trail->space,
	};

	do {
		if (walker->is_64_bit && !walker->uses_return_stack)
			dash_as_usual(&sprint, walker);
		else
			dash_in_any_mode(&sprint, walker);
	} while (read_new_block(&sprint));

	cursor->next = sprint.next - cursor->window;
	walker->atoms = sprint.atoms;
	trail->block = sprint.block;
	trail->instructions = sprint.instructions;
	trail->batch->steps.count = sprint.out - steps;
}
