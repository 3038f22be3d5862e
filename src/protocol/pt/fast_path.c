/*
 * The hot loop. Nearly all of a trace is short TNT and TIP packets for near branches between blocks
 * that were met before. This loop does just that, out of registers, with the CYC and MTC packets
 * between them, and leaves all else undone for the careful code to find. It can end with a pause.
 */
#include "protocol/pt/walker.h"

/* The longest TNT has 47 bits, and room is checked for only between packets. */
_Static_assert((47 + 2) * (STRIDE_JUMPS + 1) <= BATCH_SLACK, "a TNT's steps should fit the slack");

struct sprint {
	const uint8_t *next, *limit;
	uint64_t tnt;
	struct stride_table *table;
	struct stride *strides;
	stride_place_t place;
	/* Of the return stack. */
	uint8_t vacant;
	bool compresses_returns;
	step_t *out, *out_limit;
	uint64_t instructions;
};

/* Up to 7 bytes. The hardware pads often, by amounts that a loop over them would mispredict. */
static ALWAYS_INLINE unsigned count_padding(const uint8_t *data)
{
	return __builtin_ctzll(load_le(data, 8) | UINT64_C(1) << 56) / 8;
}

/* With no bits left: loads the next TNT, or stays before a TIP. False if neither is next. */
static ALWAYS_INLINE bool find_packet(struct sprint *sprint)
{
	if (unlikely(sprint->out >= sprint->out_limit))
		return false;

	while (likely(sprint->next < sprint->limit)) {
		uint8_t header = *sprint->next;
		if (header & 1)
			return pt_is_tip(header);
		if (likely(header > 2)) {
			sprint->tnt = pt_tnt_bits(header);
			sprint->next++;
			return true;
		}
		if (header)
			break;
		sprint->next += count_padding(sprint->next);
	}
	return false;
}

static ALWAYS_INLINE const struct stride *stride_ahead(const struct sprint *sprint)
{
	return stride_at(sprint->strides, sprint->place);
}

/* Takes all of a stride but the step that the trace decides. It writes more than it may keep. */
static ALWAYS_INLINE void run_up(struct sprint *sprint, struct pt_walker *walker,
				 const struct stride *stride)
{
	memcpy(sprint->out, stride->jumps, sizeof(stride->jumps));
	sprint->out += stride->jump_count;
	/* Without a call, this clears the entry that a return before has left. */
	walker->returns.entries[sprint->vacant] = stride->way_back;
	sprint->vacant += stride->depth_change;
	sprint->instructions += stride->instructions;
}

/* Where the next bit leads as a compressed return. 0 if that is not known, or not true. */
static ALWAYS_INLINE stride_place_t return_place(const struct sprint *sprint,
						 const struct pt_walker *walker)
{
	step_t back = walker->returns.entries[(uint8_t)(sprint->vacant - 1)];

	return likely(step_is_taken(back) & sprint->tnt >> 63 & sprint->compresses_returns)
		       ? stride_place(back)
		       : 0;
}

/* False if it stops with bits left. */
static ALWAYS_INLINE bool follow_bits(struct sprint *sprint, struct pt_walker *walker)
{
	do {
		bool taken = sprint->tnt >> 63;
		const struct stride *stride = stride_ahead(sprint);
		KEEP_COMPUTED(stride);
		sprint->place = stride_link(sprint->strides, sprint->place, taken);
		if (!sprint->place && likely(stride_kind(stride) == STRIDE_RETURN))
			sprint->place = return_place(sprint, walker);
		if (unlikely(!sprint->place)) {
			/* A copy of the old place would cost a cycle in every turn. */
			sprint->place = (const char *)stride - (const char *)sprint->strides;
			return false;
		}
		run_up(sprint, walker, stride);
		*sprint->out++ = stride_step_to(sprint->place, taken);
		sprint->tnt <<= 1;
	} while (sprint->tnt != PT_TNT_EMPTY);
	return true;
}

static ALWAYS_INLINE uint64_t tip_address(const struct sprint *sprint,
					  const struct pt_walker *walker)
{
	return pt_expand_ip(*sprint->next >> 5, load_le(sprint->next + 1, 8), walker->last_ip);
}

static ALWAYS_INLINE void stride_to(struct sprint *sprint, struct pt_walker *walker,
				    uint64_t address, step_t step)
{
	walker->last_ip = address;
	sprint->next += 1 + pt_ip_size(*sprint->next >> 5);
	run_up(sprint, walker, stride_ahead(sprint));
	*sprint->out++ = step;
	sprint->place = stride_place(step);
}

static ALWAYS_INLINE bool follow_recent_tip(struct sprint *sprint, struct pt_walker *walker)
{
	uint64_t address = tip_address(sprint, walker);
	const struct recent_target *target = graph_recent(walker->trail.graph, address);

	if (unlikely(stride_kind(stride_ahead(sprint)) < STRIDE_RETURN) ||
	    !recent_target_is(target, walker->trail.space, address, walker->mode.isa))
		return false;
	stride_to(sprint, walker, address, target->step);
	return true;
}

static ALWAYS_INLINE bool has_packet(struct sprint *sprint)
{
	return sprint->tnt != PT_TNT_EMPTY || find_packet(sprint);
}

/* Follows all the packets that it can. It calls nothing, and so has all the registers to itself. */
static NEVER_INLINE void dash(struct sprint *state, struct pt_walker *walker)
{
	struct sprint sprint = *state;

	while (has_packet(&sprint) &&
	       (sprint.tnt != PT_TNT_EMPTY ? follow_bits(&sprint, walker)
					   : follow_recent_tip(&sprint, walker)))
		;
	*state = sprint;
}

/* Goes on until the stride ahead is planned, and ends in a branch that the trace decides. */
static ALWAYS_INLINE bool reach_decisive_stride(struct sprint *sprint, struct pt_walker *walker)
{
	for (enum stride_kind kind;
	     (kind = stride_kind(stride_ahead(sprint))) < STRIDE_CONDITIONAL;) {
		if (kind == STRIDE_UNDECIDED && sprint->out < sprint->out_limit) {
			run_up(sprint, walker, stride_ahead(sprint));
			sprint->place = stride_place(sprint->out[-1]);
		} else if (kind != STRIDE_UNPLANNED ||
			   !strides_plan(sprint->table, walker->trail.graph, sprint->place)) {
			return false;
		}
	}
	return true;
}

static ALWAYS_INLINE bool tip_is_watched(const struct sprint *sprint,
					 const struct pt_walker *walker)
{
	return unlikely(graph_watches(walker->trail.graph, tip_address(sprint, walker)));
}

/* False if the target is too new for the table, which ends the sprint there. */
static ALWAYS_INLINE bool follow_tip(struct sprint *sprint, struct pt_walker *walker)
{
	struct trail *trail = &walker->trail;
	uint64_t address = tip_address(sprint, walker);

	stride_to(sprint, walker, address,
		  graph_target(trail->graph, trail->space, address, walker->mode.isa)->step);
	return sprint->place < sprint->table->end;
}

/* Deals with whatever stopped a dash. False if that needs care. */
static bool clear_the_way(struct sprint *sprint, struct pt_walker *walker)
{
	enum stride_kind kind = stride_kind(stride_ahead(sprint));
	if (kind < STRIDE_CONDITIONAL)
		return reach_decisive_stride(sprint, walker);
	if (sprint->tnt == PT_TNT_EMPTY)
		return kind >= STRIDE_RETURN && !tip_is_watched(sprint, walker) &&
		       follow_tip(sprint, walker);
	/* With bits left the TIP was deferred, and is yet to be checked for. */
	return kind == STRIDE_INDIRECT && sprint->out < sprint->out_limit &&
	       sprint->next < sprint->limit && pt_is_tip(*sprint->next) &&
	       !tip_is_watched(sprint, walker) && follow_tip(sprint, walker);
}

static ALWAYS_INLINE bool follow_packets(struct sprint *sprint, struct pt_walker *walker)
{
	dash(sprint, walker);
	return !has_packet(sprint) || clear_the_way(sprint, walker);
}

static ALWAYS_INLINE void update_trail(const struct sprint *sprint, struct trail *trail)
{
	trail->block = graph_block(trail->graph, stride_block_id(sprint->place));
	trail->instructions = sprint->instructions;
	trail->batch->steps.count = sprint->out - trail->batch->steps.items;
}

/* Takes an MTC or a short CYC, and gives its size. 0 for any other packet. */
static ALWAYS_INLINE unsigned read_timing(struct pt_walker *walker, const uint8_t *data)
{
	uint64_t cycles;
	unsigned size = pt_peek_cyc(data, &cycles);
	bool is_cyc = size, is_reading = false;

	if (is_cyc) {
		is_reading = pt_clock_take_cyc(&walker->clock, cycles);
	} else if (data[0] == PT_MTC_HEADER) {
		size = 2;
		struct pt_packet mtc = {.type = PT_MTC, .payload = data[1]};
		walker->cursor.next = data + size;
		is_reading =
			pt_clock_update(&walker->clock, &mtc, walker->after_cyc, &walker->cursor);
	} else {
		return 0;
	}
	if (is_reading)
		pt_report_clock_reading(walker);
	walker->after_cyc = is_cyc;
	return size;
}

/* Whether the packet at hand is the one that the stride ahead needs. */
static ALWAYS_INLINE bool packet_fits(const struct sprint *sprint, const struct pt_walker *walker)
{
	enum stride_kind kind = stride_kind(stride_ahead(sprint));

	if (sprint->tnt == PT_TNT_EMPTY)
		return kind >= STRIDE_RETURN && !tip_is_watched(sprint, walker);
	return kind == STRIDE_CONDITIONAL ||
	       (kind == STRIDE_RETURN && return_place(sprint, walker));
}

/* The time belongs to the last instruction of the stride ahead, which must be taken next. */
static ALWAYS_INLINE void report_time_ahead(const struct sprint *sprint, struct pt_walker *walker)
{
	const struct stride *stride = stride_ahead(sprint);
	struct trail *trail = &walker->trail;

	trail->batch->steps.count = sprint->out + stride->jump_count - trail->batch->steps.items;
	trail->instructions =
		sprint->instructions + stride->instructions - stride->last_block_instructions;
	trail->ran = stride->last_block_instructions - 1;
	pt_report_time(walker);
	trail->ran = 0;
}

/* Takes timing packets, and follows the packet that they stamp. False if that needs care. */
static ALWAYS_INLINE bool follow_clock(struct sprint *sprint, struct pt_walker *walker)
{
	struct trail *trail = &walker->trail;
	const uint8_t *start = sprint->next;

	update_trail(sprint, trail);
	if (walker->setup->inputs.options.cycle_marks || trail_batch_is_full(trail))
		return false;
	for (unsigned size;
	     sprint->next < sprint->limit && (size = read_timing(walker, sprint->next));)
		sprint->next += size;
	if (sprint->next == start || !find_packet(sprint))
		return false;
	walker->after_cyc = false;

	/* The sideband can change the code that lies ahead. */
	if (!reach_decisive_stride(sprint, walker) || !packet_fits(sprint, walker) ||
	    (walker->setup->timed && walker->clock.now >= walker->timing.next_record))
		return false;
	report_time_ahead(sprint, walker);
	if (sprint->tnt == PT_TNT_EMPTY)
		return follow_tip(sprint, walker);
	return follow_bits(sprint, walker) || clear_the_way(sprint, walker);
}

/* Takes any padding and an IP packet of this kind. Gives its address, or 0 for anything else. */
static ALWAYS_INLINE uint64_t read_ip(struct sprint *sprint, uint8_t kind, uint64_t last_ip)
{
	while (sprint->next < sprint->limit && !*sprint->next)
		sprint->next += count_padding(sprint->next);
	if (sprint->next >= sprint->limit || !pt_has_address(*sprint->next, kind))
		return 0;

	const uint8_t *packet = sprint->next;
	sprint->next += 1 + pt_ip_size(*packet >> 5);
	return pt_expand_ip(*packet >> 5, load_le(packet + 1, 8), last_ip);
}

/* Whether the next stride ends in a branch that can go anywhere, and no jump of it goes there. */
static bool only_its_end_leads_to(struct sprint *sprint, const struct graph *graph,
				  uint64_t address)
{
	const struct stride *stride = stride_ahead(sprint);

	if (stride_kind(stride) == STRIDE_UNPLANNED)
		strides_plan(sprint->table, graph, sprint->place);
	if (stride_kind(stride) < STRIDE_RETURN)
		return false;
	for (unsigned i = 0; i < stride->jump_count; i++)
		if (graph_block(graph, step_block_id(stride->jumps[i]))->address == address)
			return false;
	return true;
}

static ALWAYS_INLINE bool read_pause(struct sprint *sprint, uint64_t last_ip,
				     struct pt_pause *pause)
{
	pause->left_for = read_ip(sprint, PT_TIP_PGD_HEADER, last_ip);
	pause->resumed_at =
		pause->left_for ? read_ip(sprint, PT_TIP_PGE_HEADER, pause->left_for) : 0;
	return pause->resumed_at;
}

/* If a pause is next, takes its packets and goes on to the block whose branch begins it. */
static bool reach_pause(struct sprint *sprint, struct pt_walker *walker, struct pt_pause *pause)
{
	const uint8_t *start = sprint->next;
	const struct stride *stride = stride_ahead(sprint);

	if (sprint->tnt != PT_TNT_EMPTY || sprint->out >= sprint->out_limit ||
	    !read_pause(sprint, walker->last_ip, pause) ||
	    !only_its_end_leads_to(sprint, walker->trail.graph, pause->left_for)) {
		sprint->next = start;
		return false;
	}
	run_up(sprint, walker, stride);
	sprint->instructions -= stride->last_block_instructions;
	if (stride->jump_count)
		sprint->place = stride_place(sprint->out[-1]);
	return true;
}

/* `first` is the sprint's first step, which left `origin`. */
static void hand_back(const struct sprint *sprint, struct pt_walker *walker, const step_t *first,
		      const struct block *origin)
{
	struct trail *trail = &walker->trail;

	if (sprint->out > first + 1)
		walker->last_flags =
			block_flags(graph_block(trail->graph, step_block_id(sprint->out[-2])));
	else if (sprint->out > first)
		walker->last_flags = block_flags(origin);
	walker->cursor.next = sprint->next;
	walker->tnt = sprint->tnt;
	walker->returns.vacant = sprint->vacant;
	walker->returns.entries[sprint->vacant] = 0;
	update_trail(sprint, trail);
}

bool pt_sprint(struct pt_walker *walker)
{
	struct trail *trail = &walker->trail;
	struct pt_cursor *cursor = &walker->cursor;
	if (cursor->end - cursor->next <= PT_PEEK_SIZE)
		return false;
	struct stride_table *table = strides_cover(walker->setup->strides, trail->graph);
	if (!table) {
		trail->graph->out_of_memory = true;
		return false;
	}

	step_t *steps = trail->batch->steps.items, *first = steps + trail->batch->steps.count;
	const struct block *origin = trail->block;
	struct sprint sprint = {
		.next = cursor->next,
		.limit = cursor->end - PT_PEEK_SIZE,
		.tnt = walker->tnt,
		.table = table,
		.strides = table->strides,
		.place = stride_place(step_to(trail->block, false)),
		.vacant = walker->returns.vacant,
		.compresses_returns = walker->clock.config->return_compression,
		.out = first,
		.out_limit = steps + MIN(walker->trail.full_steps, BATCH_STEPS),
		.instructions = trail->instructions,
	};

	while (has_packet(&sprint) ? follow_packets(&sprint, walker)
				   : follow_clock(&sprint, walker))
		;

	struct pt_pause pause;
	bool pauses = reach_pause(&sprint, walker, &pause);
	hand_back(&sprint, walker, first, origin);
	if (pauses)
		pt_take_pause(walker, pause);
	return pauses;
}
