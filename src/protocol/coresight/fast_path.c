/*
 * The hot loop. Nearly all of a trace is atoms, and the plain addresses of indirect branches,
 * between blocks that were met before. This loop does just that, out of registers, and leaves all
 * else undone for the careful code to find.
 *
 * Under Linux a timestamp follows most packets of atoms, and with `cycacc` cycle counts do too. So
 * the loop takes those as well, where they only move the clock on.
 */
#include "protocol/coresight/walker.h"

enum {
	/* The greatest pattern of a single atom. */
	ONE_E = 3,
	/* Time is dense once so many marks have come within so many steps. */
	DENSE_MARKS = TUNED(8, 2),
	DENSE_STEPS = 128,
};

/* The clock, for as long as the loop runs. */
struct stamps {
	/* The last timestamp, and its time. */
	uint64_t last;
	struct trace_time time;
	/* The batch's, once the next timestamp can go beside its step. */
	uint32_t *offsets;
	/* The step that the last timestamp or mark stands before. */
	size_t position;
};

struct fast_path {
	const uint8_t *next, *limit;
	uint32_t atoms;
	struct block *block;
	step_t *out, *out_limit;
	uint64_t instructions;
	struct graph *graph;
	space_t space;
	struct stamps *stamps;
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

/* The number that struct step_times has for the last timestamp. */
static ALWAYS_INLINE uint64_t reading_of(const struct stamps *stamps, const struct etm_path *path)
{
	return path->setup->clock.converts ? stamps->last : stamps->time.order;
}

static ALWAYS_INLINE void mark_stamp(const struct stamps *stamps, struct flow_writer *flow,
				     uint64_t instructions)
{
	struct mark *mark = flow_mark(flow, MARK_TIME);

	mark->position = stamps->position;
	mark->time = stamps->time;
	mark->instructions = instructions;
}

static bool is_dense(const struct batch *batch, size_t position)
{
	const size_t count = batch->marks.count;

	return batch->times.base ||
	       (count >= DENSE_MARKS &&
		position - batch->marks.items[count - DENSE_MARKS].position <= DENSE_STEPS);
}

/* The last timestamp has a mark. Those after it need none, if there are many and nobody asks. */
static ALWAYS_INLINE void offer_step_times(struct stamps *stamps, struct etm_path *path)
{
	const struct batch *batch = path->flow.batch;

	if (!batch->needs_time_marks && !path->setup->inputs.options.cycle_marks &&
	    is_dense(batch, stamps->position))
		stamps->offsets = flow_step_times(&path->flow, reading_of(stamps, path));
}

/* It takes up to eight bytes of seven bits. Returns its size, or 0 if it has more. */
static ALWAYS_INLINE unsigned read_stamp(const uint8_t *bytes, uint64_t *stamp)
{
	uint64_t bits = load_le(bytes, 8), ends = ~bits & UINT64_C(0x8080808080808080);
	if (unlikely(!ends))
		return 0;

	unsigned size = __builtin_ctzll(ends) / 8 + 1;
	uint64_t mask = (UINT64_C(1) << 7 * size) - 1;
	bits = (bits & UINT64_C(0x007f007f007f007f)) | (bits >> 1 & UINT64_C(0x3f803f803f803f80));
	bits = (bits & UINT64_C(0x00003fff00003fff)) | (bits >> 2 & UINT64_C(0x0fffc0000fffc000));
	bits = (bits & UINT64_C(0x000000000fffffff)) | (bits >> 4 & UINT64_C(0x00fffffff0000000));
	*stamp = (*stamp & ~mask) | (bits & mask);
	return size;
}

/* A count of cycles has one or two bytes, but for the longest waits. Returns its size, or 0. */
static ALWAYS_INLINE unsigned read_cycles(const uint8_t *bytes, uint32_t *cycles)
{
	unsigned longer = bytes[0] >> 7;

	*cycles = (bytes[0] & 0x7f) | (-longer & bytes[1] << 7);
	return unlikely(bytes[longer] & 0x80) ? 0 : 1 + longer;
}

/* False if it has to be a mark. */
static ALWAYS_INLINE bool keep_beside_step(struct stamps *stamps, const struct stamps *next,
					   const struct etm_path *path)
{
	uint64_t offset = reading_of(next, path) - path->flow.batch->times.base;

	/* Readers tell that the time has moved on by the number alone. */
	if (!stamps->offsets || offset - 1 >= UINT32_MAX ||
	    next->time.order < stamps->time.order + (next->last != stamps->last))
		return false;
	stamps->offsets[next->position] = offset;
	return true;
}

static ALWAYS_INLINE bool take_stamp(struct fast_path *fast, struct etm_walker *walker,
				     size_t position)
{
	struct etm_path *path = walker->path;
	struct stamps *stamps = fast->stamps, next = *stamps;
	unsigned size = read_stamp(fast->next + 1, &next.last), cycles_size = 0;
	uint32_t cycles;

	/* A difference too great to be sure of, or one below 0, has to be vetted. */
	if (unlikely(!size || next.last - stamps->last > ETM_STAMP_LEAP || !stamps->last ||
		     position == stamps->position))
		return false;
	if (*fast->next == ETM_COUNTING_TIMESTAMP_HEADER &&
	    !(cycles_size = read_cycles(fast->next + 1 + size, &cycles)))
		return false;
	next.time = etm_clock_at(&path->setup->clock, &path->time, next.last);
	next.position = position;
	if (unlikely(path->time.source == TIME_FROM_STAMPS && next.time.ns >= path->next_record_ns))
		return false;

	bool is_kept = keep_beside_step(stamps, &next, path);
	*stamps = next;
	if (!is_kept) {
		mark_stamp(stamps, &path->flow, fast->instructions);
		offer_step_times(stamps, path);
	}
	fast->next += 1 + size + cycles_size;
	return true;
}

static ALWAYS_INLINE bool take_cycle_count(struct fast_path *fast, struct etm_walker *walker,
					   size_t position)
{
	const struct etm_parser *parser = &walker->cursor.parser;
	struct etm_path *path = walker->path;
	const uint8_t *packet = fast->next;
	/* The formats come in no order that a CPU could predict, so they get no branches. */
	unsigned has_body = *packet <= ETM_LONG_CYCLES_HEADER;
	unsigned is_long = *packet == ETM_LONG_CYCLES_HEADER, goes_on = is_long & packet[1] >> 7;

	if (unlikely((*packet == ETM_UNKNOWN_CYCLES_HEADER) | (goes_on & packet[2] >> 7) |
		     (is_long & etm_cycle_counts_commit(parser->source))))
		return false;
	fast->next += 1 + has_body + goes_on;
	if (!path->setup->inputs.options.cycle_marks)
		return true;

	uint32_t cycles = has_body ? packet[1] & 0xf : *packet & 3;
	if (is_long)
		read_cycles(packet + 1, &cycles);

	struct mark *mark = etm_path_mark_cycles(path, cycles + parser->cycle_threshold);
	mark->position = position;
	mark->to = fast->instructions;
	return true;
}

static ALWAYS_INLINE bool is_timestamp(uint8_t header)
{
	return (header | 1) == ETM_COUNTING_TIMESTAMP_HEADER;
}

static ALWAYS_INLINE bool is_cycle_count(uint8_t header)
{
	return header >= ETM_FIRST_CYCLES_HEADER && header <= ETM_LAST_CYCLES_HEADER;
}

/* The packet that fills a batch is left to the careful code, which then ends the batch. */
static ALWAYS_INLINE bool take_timing(struct fast_path *fast, struct etm_walker *walker)
{
	const struct flow_writer *flow = &walker->path->flow;
	size_t position = fast->out - flow->batch->steps.items;

	if (unlikely(fast->next >= fast->limit || position >= MIN(flow->full_steps, BATCH_STEPS) ||
		     flow->batch->marks.count + 1 >= flow->full_marks))
		return false;
	if (is_timestamp(*fast->next))
		return take_stamp(fast, walker, position);
	return is_cycle_count(*fast->next) && take_cycle_count(fast, walker, position);
}

static ALWAYS_INLINE bool load_packet(struct fast_path *fast, struct etm_walker *walker)
{
	while (unlikely(!load_atoms(fast)))
		if (!take_timing(fast, walker))
			return false;
	return true;
}

static ALWAYS_INLINE void run_packets(struct fast_path *state, struct etm_walker *walker,
				      struct mode mode)
{
	struct fast_path fast = *state;

	if (fast.atoms != ETM_NO_ATOMS || load_packet(&fast, walker))
		while (follow_atoms(&fast, walker, mode) && load_packet(&fast, walker))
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

/* With `last` at 0, all timestamps are left to the careful code. */
static struct stamps load_stamps(const struct etm_walker *walker)
{
	const struct etm_cursor *cursor = &walker->cursor;
	bool is_plain = walker->path->time.has_stamps && !walker->sync_under_way &&
			cursor->parser.timestamp == cursor->last_stamp;

	return (struct stamps){.last = is_plain ? cursor->last_stamp : 0, .position = SIZE_MAX};
}

/* The step that the last timestamp was kept for may not have come. */
static void store_stamps(const struct stamps *stamps, struct etm_walker *walker)
{
	struct flow_writer *flow = &walker->path->flow;

	if (stamps->last)
		walker->cursor.parser.timestamp = walker->cursor.last_stamp = stamps->last;
	if (stamps->offsets && stamps->offsets[flow->batch->steps.count]) {
		stamps->offsets[flow->batch->steps.count] = 0;
		mark_stamp(stamps, flow, flow->instructions);
	}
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
	struct stamps stamps = load_stamps(walker);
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
		.stamps = &stamps,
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
	store_stamps(&stamps, walker);
}
