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

struct fast_path {
	const uint8_t *next, *limit;
	uint32_t atoms;
	struct block *block;
	step_t *out, *out_limit;
	uint64_t instructions;
	struct graph *graph;
	space_t space;
};

/* What cannot change while the fast path runs. The usual mode gets a loop of its own. */
struct mode {
	bool is_64_bit, uses_return_stack;
};

static ALWAYS_INLINE bool load_atoms(struct fast_path *fast)
{
	if (unlikely(fast->next >= fast->limit || fast->out >= fast->out_limit ||
		     *fast->next < ETM_FIRST_ATOM_HEADER))
		return false;
	fast->atoms = etm_atom_patterns[*fast->next++ - ETM_FIRST_ATOM_HEADER];
	return true;
}

static ALWAYS_INLINE void advance(struct fast_path *fast, struct block *next, step_t step)
{
	fast->instructions += fast->block->instructions;
	*fast->out++ = step;
	fast->block = next;
	fast->atoms >>= 1;
}

/* Reads the commonest forms of address, in the parser's notation. False for any other packet. */
static ALWAYS_INLINE bool read_address(struct fast_path *fast, const struct etm_parser *parser,
				       uint64_t *address)
{
	uint8_t header = *fast->next;
	uint64_t bytes = load_le(fast->next + 1, 8), last = parser->addresses[0];
	uint64_t low = (bytes & 0x7f) << 2;

	if (header >= ETM_MATCH_HEADER && header <= ETM_MATCH_HEADER + 2) {
		*address = parser->addresses[header - ETM_MATCH_HEADER];
		fast->next += 1;
	} else if (header == ETM_SHORT_HEADER) {
		uint64_t longer = bytes >> 7 & 1, mask = 0x1ff | (-longer & 0x1fe00);
		*address = (last & ~mask) | ((low | (bytes & 0xff00) << 1) & mask);
		fast->next += 2 + longer;
	} else if (header == ETM_32_BIT_HEADER && parser->is_64_bit) {
		*address = (last >> 32 << 32) | (bytes & 0xffff0000) | (bytes & 0x7f00) << 1 | low;
		fast->next += 5;
	} else if (header == ETM_64_BIT_HEADER) {
		*address = (bytes >> 16 << 16) | (bytes & 0x7f00) << 1 | low;
		fast->next += 9;
	} else {
		return false;
	}
	return true;
}

static ALWAYS_INLINE bool follow_address(struct fast_path *fast, struct etm_walker *walker,
					 struct mode mode)
{
	struct etm_parser *parser = &walker->cursor.parser;
	uint64_t address;

	if (unlikely(fast->atoms != ONE_E || !read_address(fast, parser, &address)))
		return false;
	parser->addresses[2] = parser->addresses[1];
	parser->addresses[1] = parser->addresses[0];
	parser->addresses[0] = address;
	walker->last_was_thumb = address & 1;

	const struct recent_target *target =
		graph_target(fast->graph, fast->space,
			     address & (mode.is_64_bit ? UINT64_MAX - 1 : UINT32_MAX - 1),
			     mode.is_64_bit ? ISA_A64 : etm_walker_isa(walker, address & 1));
	advance(fast, target->block, target->step);
	return true;
}

/* One comparison, as a second would be mispredicted at each call. */
static ALWAYS_INLINE bool has_links(enum fast_kind fast_kind, bool uses_return_stack)
{
	unsigned last = uses_return_stack ? FAST_CONDITIONAL : FAST_CALL;

	return (unsigned)fast_kind - FAST_CONDITIONAL <= last - FAST_CONDITIONAL;
}

static ALWAYS_INLINE bool follow_link(struct fast_path *fast, struct mode mode)
{
	const struct block *block = fast->block;

	if (unlikely(!has_links(block_fast_kind(block), mode.uses_return_stack)))
		return false;
	advance(fast, block->next[fast->atoms & 1], block->step[fast->atoms & 1]);
	return true;
}

static ALWAYS_INLINE bool follow_last_atom(struct fast_path *fast, struct etm_walker *walker,
					   struct mode mode)
{
	enum fast_kind fast_kind = block_fast_kind(fast->block);

	if (unlikely(fast_kind < FAST_RETURN ||
		     (fast_kind == FAST_INDIRECT_CALL && mode.uses_return_stack)))
		return follow_link(fast, mode);
	return follow_address(fast, walker, mode);
}

/*
 * The atom before an address is nearly always an indirect branch's. The next header is at hand long
 * before the block is, so a choice that goes by the header costs less when it is mispredicted.
 */
static ALWAYS_INLINE bool follow_atoms(struct fast_path *fast, struct etm_walker *walker,
				       struct mode mode)
{
	if (*fast->next >= ETM_FIRST_ATOM_HEADER) {
		do {
			if (!follow_link(fast, mode))
				return false;
		} while (fast->atoms != ETM_NO_ATOMS);
		return true;
	}
	while (fast->atoms > ONE_E)
		if (!follow_link(fast, mode))
			return false;
	return follow_last_atom(fast, walker, mode);
}

static ALWAYS_INLINE void run_packets(struct fast_path *state, struct etm_walker *walker,
				      struct mode mode)
{
	struct fast_path fast = *state;

	if (fast.atoms != ETM_NO_ATOMS || load_atoms(&fast))
		while (follow_atoms(&fast, walker, mode) && load_atoms(&fast))
			;
	*state = fast;
}

static NEVER_INLINE void run_as_usual(struct fast_path *fast, struct etm_walker *walker)
{
	run_packets(fast, walker, (struct mode){.is_64_bit = true});
}

static NEVER_INLINE void run_in_any_mode(struct fast_path *fast, struct etm_walker *walker)
{
	run_packets(fast, walker, (struct mode){walker->is_64_bit, walker->uses_return_stack});
}

/* False if something else has stopped the loop. */
static bool read_new_block(const struct fast_path *fast)
{
	return fast->atoms != ETM_NO_ATOMS && !block_is_read(fast->block) &&
	       graph_read(fast->graph, fast->space, fast->block);
}

void etm_fast_path(struct etm_walker *walker)
{
	struct flow_writer *flow = &walker->path->flow;
	struct etm_cursor *cursor = &walker->cursor;
	step_t *steps = flow->batch->steps.items;

	/* So there is always room for one packet of atoms and the address after it. */
	if (cursor->end - cursor->next < ETM_MAX_PACKET_SIZE ||
	    flow->batch->steps.count >= BATCH_STEPS)
		return;
	struct fast_path fast = {
		.next = cursor->window + cursor->next,
		.limit = cursor->window + cursor->end - ETM_MAX_PACKET_SIZE,
		.atoms = walker->atoms,
		.block = flow->block,
		.out = steps + flow->batch->steps.count,
		.out_limit = steps + BATCH_STEPS,
		.instructions = flow->instructions,
		.graph = flow->graph,
		.space = flow->space,
	};

	do {
		if (walker->is_64_bit && !walker->uses_return_stack)
			run_as_usual(&fast, walker);
		else
			run_in_any_mode(&fast, walker);
	} while (read_new_block(&fast));

	cursor->next = fast.next - cursor->window;
	walker->atoms = fast.atoms;
	flow->block = fast.block;
	flow->instructions = fast.instructions;
	flow->batch->steps.count = fast.out - steps;
}
