/*
 * The hot loop. Nearly all of a trace is short TNT and TIP packets for near branches between blocks
 * that were met before. This loop does just that, out of registers, with the CYC and MTC packets
 * between them, and leaves all else undone for the careful code to find. It can end with a pause.
 */
#include "protocol/pt/walker.h"

/* The longest TNT has 47 bits, and room is checked for only between packets. */
_Static_assert((47 + 2) * (ENTRY_JUMPS + 1) <= BATCH_SLACK, "a TNT's steps should fit the slack");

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
};

/* Up to 7 bytes. The hardware pads often, by amounts that a loop over them would mispredict. */
static ALWAYS_INLINE unsigned count_padding(const uint8_t *data)
{
	return __builtin_ctzll(load_le(data, 8) | UINT64_C(1) << 56) / 8;
}

/* With no bits left: loads the next TNT, or stays before a TIP. False if neither is next. */
static ALWAYS_INLINE bool find_packet(struct fast_path *fast)
{
	if (unlikely(fast->out >= fast->out_limit))
		return false;

	while (likely(fast->next < fast->limit)) {
		uint8_t header = *fast->next;
		if (header & 1)
			return pt_is_tip(header);
		if (likely(header > 2)) {
			fast->tnt = pt_tnt_bits(header);
			fast->next++;
			return true;
		}
		if (header)
			break;
		fast->next += count_padding(fast->next);
	}
	return false;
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

/* Where the next bit leads as a compressed return. 0 if that is not known, or not true. */
static ALWAYS_INLINE entry_place_t return_place(const struct fast_path *fast,
						const struct pt_walker *walker)
{
	step_t back = walker->returns.entries[(uint8_t)(fast->vacant - 1)];

	return likely(step_is_taken(back) & fast->tnt >> 63 & fast->compresses_returns)
		       ? entry_place(back)
		       : 0;
}

/* False if it stops with bits left. */
static ALWAYS_INLINE bool follow_bits(struct fast_path *fast, struct pt_walker *walker)
{
	do {
		bool taken = fast->tnt >> 63;
		const struct cache_entry *entry = entry_ahead(fast);
		KEEP_COMPUTED(entry);
		fast->place = entry_link(fast->entries, fast->place, taken);
		if (!fast->place && likely(entry_kind(entry) == ENTRY_RETURN))
			fast->place = return_place(fast, walker);
		if (unlikely(!fast->place)) {
			/* A copy of the old place would cost a cycle in every turn. */
			fast->place = (const char *)entry - (const char *)fast->entries;
			return false;
		}
		run_up(fast, walker, entry);
		*fast->out++ = entry_step_to(fast->place, taken);
		fast->tnt <<= 1;
	} while (fast->tnt != PT_TNT_EMPTY);
	return true;
}

static ALWAYS_INLINE uint64_t tip_address(const struct fast_path *fast,
					  const struct pt_walker *walker)
{
	return pt_expand_ip(*fast->next >> 5, load_le(fast->next + 1, 8), walker->last_ip);
}

static ALWAYS_INLINE void follow_tip_to(struct fast_path *fast, struct pt_walker *walker,
					uint64_t address, step_t step)
{
	walker->last_ip = address;
	fast->next += 1 + pt_ip_size(*fast->next >> 5);
	run_up(fast, walker, entry_ahead(fast));
	*fast->out++ = step;
	fast->place = entry_place(step);
}

static ALWAYS_INLINE bool follow_recent_tip(struct fast_path *fast, struct pt_walker *walker)
{
	uint64_t address = tip_address(fast, walker);
	const struct recent_target *target = graph_recent(walker->flow.graph, address);

	if (unlikely(entry_kind(entry_ahead(fast)) < ENTRY_RETURN) ||
	    !recent_target_is(target, walker->flow.space, address, walker->mode.isa))
		return false;
	follow_tip_to(fast, walker, address, target->step);
	return true;
}

static ALWAYS_INLINE bool has_packet(struct fast_path *fast)
{
	return fast->tnt != PT_TNT_EMPTY || find_packet(fast);
}

/* Follows all the packets that it can. It calls nothing, and so has all the registers to itself. */
static NEVER_INLINE void run_packets(struct fast_path *state, struct pt_walker *walker)
{
	struct fast_path fast = *state;

	while (has_packet(&fast) && (fast.tnt != PT_TNT_EMPTY ? follow_bits(&fast, walker)
							      : follow_recent_tip(&fast, walker)))
		;
	*state = fast;
}

/* Takes a short TNT or a TIP, and follows as much of it as is usual. False if none of it is. */
static ALWAYS_INLINE bool follow_packet(struct fast_path *fast, struct pt_walker *walker)
{
	const step_t *start = fast->out;
	uint8_t header = *fast->next;

	if (header & 1)
		return likely(pt_is_tip(header)) && follow_recent_tip(fast, walker);
	if (unlikely(header <= 2))
		return false;
	fast->tnt = pt_tnt_bits(header);
	fast->next++;
	if (likely(follow_bits(fast, walker) || fast->out != start))
		return true;
	fast->tnt = PT_TNT_EMPTY;
	return false;
}

/* The time up to which nothing has to be done but to note it beside its step. */
static ALWAYS_INLINE uint64_t end_of_step_times(const struct pt_walker *walker)
{
	return MIN(walker->timing.next_record, walker->flow.batch->times.base + UINT32_MAX);
}

/* A CYC and the packet that it stamps, which has been followed but has no time yet. */
struct reading {
	/* Since the clock's base. */
	uint64_t cycles;
	/* How the walk stood before the packet. */
	const struct cache_entry *entry;
	const step_t *out;
	uint64_t instructions;
};

struct readings {
	size_t count;
	struct reading items[64];
};

/*
 * As run_packets(), for packets that can have a CYC before them, up to a count of cycles. A CYC is
 * taken only together with its packet.
 */
static NEVER_INLINE void run_counted_packets(struct fast_path *state, struct pt_walker *walker,
					     struct readings *readings, uint64_t most_cycles)
{
	struct fast_path fast = *state;
	struct reading *reading = readings->items;
	uint64_t cycles = walker->clock.cycles;

	/* The longest CYC here has two bytes. */
	fast.limit -= 2;
	while (likely(fast.out < fast.out_limit && fast.next < fast.limit &&
		      reading < readings->items + ARRAY_SIZE(readings->items))) {
		uint64_t count = 0;
		unsigned size = pt_peek_cyc(fast.next, &count);
		const uint8_t *start = fast.next;

		cycles += count;
		*reading =
			(struct reading){cycles, entry_ahead(&fast), fast.out, fast.instructions};
		fast.next += size;
		if (unlikely(cycles >= most_cycles || !follow_packet(&fast, walker))) {
			fast.next = start;
			break;
		}
		reading += size != 0;
		if (unlikely(fast.tnt != PT_TNT_EMPTY))
			break;
	}
	fast.limit += 2;
	*state = fast;
	readings->count = reading - readings->items;
}

/* Does for each reading what pt_clock_take_cyc() and pt_report_time() would have done. */
static ALWAYS_INLINE void time_readings(struct pt_walker *walker, const struct readings *readings)
{
	const struct batch *batch = walker->flow.batch;
	const struct reading *last = &readings->items[readings->count - 1];
	struct pt_timing *timing = &walker->timing;
	struct pt_clock *clock = &walker->clock;
	double rate = pt_clock_rate(clock), base = (double)clock->cycle_base;
	uint64_t now = clock->now, reported = timing->reported;

	for (const struct reading *reading = readings->items; reading <= last; reading++) {
		uint64_t ticks = (int64_t)(base + (double)(int64_t)reading->cycles * rate);
		size_t step = reading->out + reading->entry->jump_count - batch->steps.items;

		now = MAX(now, ticks);
		batch->times.offsets[step] = now != reported ? now - batch->times.base : 0;
		reported = now;
	}
	clock->cycles = last->cycles;
	clock->now = timing->reported = now;
	timing->read_at = timing->reported_at = last->instructions;
	timing->is_stale = false;
}

/* The count of cycles below which the time surely needs only to be noted, at this rate or less. */
static ALWAYS_INLINE uint64_t most_cycles_at(const struct pt_walker *walker, double rate)
{
	/* Below this a conversion is one instruction, and it rounds by less than the margin. */
	const uint64_t most = UINT64_C(1) << 62, margin = 2048;
	uint64_t end = MIN(end_of_step_times(walker), most);

	if (walker->clock.now >= end || walker->clock.now + margin >= end)
		return 0;
	return (int64_t)MIN((double)(int64_t)(end - margin - walker->clock.cycle_base) / rate,
			    0x1p32);
}

/* Takes a CYC and an MTC, if another CYC follows them, as the time of the next packet is then that.
 */
static ALWAYS_INLINE bool take_usual_mtc(struct fast_path *fast, struct pt_walker *walker)
{
	uint64_t cycles, more;
	unsigned size = fast->tnt == PT_TNT_EMPTY && fast->next + 4 < fast->limit
				? pt_peek_cyc(fast->next, &cycles)
				: 0;
	const uint8_t *mtc = fast->next + size;

	if (!size || *mtc != PT_MTC_HEADER || !pt_peek_cyc(mtc + 2, &more) ||
	    !pt_clock_take_usual_mtc(&walker->clock, cycles, mtc[1]))
		return false;
	fast->next = mtc + 2;
	walker->timing.is_stale = true;
	walker->timing.read_at = fast->instructions;
	return true;
}

/*
 * Follows cycle-accurate trace in two stages. The rate of cycles is measured from one MTC to the
 * next, which would mean reading every packet twice. So it first walks up to that MTC, keeping only
 * counts of cycles, and then turns them all into times.
 */
static NEVER_INLINE void run_timed_packets(struct fast_path *fast, struct pt_walker *walker)
{
	struct pt_clock *clock = &walker->clock;
	struct readings readings;
	double rate = pt_clock_rate(clock);

	if (!(rate > 0) || !clock->bus_ratio || !clock->config->nominal_ratio ||
	    fast->tnt != PT_TNT_EMPTY || clock->now != walker->timing.reported ||
	    clock->now <= walker->flow.batch->times.base || clock->cycle_base > clock->now ||
	    clock->cycles > UINT32_MAX)
		return;

	run_counted_packets(fast, walker, &readings, most_cycles_at(walker, rate));
	if (readings.count)
		time_readings(walker, &readings);
	while (take_usual_mtc(fast, walker)) {
		run_counted_packets(fast, walker, &readings,
				    most_cycles_at(walker, pt_clock_slowest_rate(clock)));
		walker->cursor.next = fast->next;
		pt_clock_calibrate(clock, &walker->cursor,
				   readings.count ? readings.items[readings.count - 1].cycles : 0,
				   readings.count);
		if (!readings.count)
			return;
		time_readings(walker, &readings);
	}
}

/* Goes on until the entry ahead is planned, and ends in a branch that the trace decides. */
static ALWAYS_INLINE bool reach_decisive_entry(struct fast_path *fast, struct pt_walker *walker)
{
	for (enum entry_kind kind; (kind = entry_kind(entry_ahead(fast))) < ENTRY_CONDITIONAL;) {
		if (kind == ENTRY_UNDECIDED && fast->out < fast->out_limit) {
			run_up(fast, walker, entry_ahead(fast));
			fast->place = entry_place(fast->out[-1]);
		} else if (kind != ENTRY_UNPLANNED ||
			   !block_cache_plan(fast->table, walker->flow.graph, fast->place)) {
			return false;
		}
	}
	return true;
}

static ALWAYS_INLINE bool tip_is_watched(const struct fast_path *fast,
					 const struct pt_walker *walker)
{
	return unlikely(graph_watches(walker->flow.graph, tip_address(fast, walker)));
}

/* False if the target is too new for the table, which ends the fast path there. */
static ALWAYS_INLINE bool follow_tip(struct fast_path *fast, struct pt_walker *walker)
{
	struct flow_writer *flow = &walker->flow;
	uint64_t address = tip_address(fast, walker);

	follow_tip_to(fast, walker, address,
		      graph_target(flow->graph, flow->space, address, walker->mode.isa)->step);
	return fast->place < fast->table->end;
}

/* Deals with whatever stopped run_packets(). False if that needs the careful code. */
static bool clear_the_way(struct fast_path *fast, struct pt_walker *walker)
{
	enum entry_kind kind = entry_kind(entry_ahead(fast));
	if (kind < ENTRY_CONDITIONAL)
		return reach_decisive_entry(fast, walker);
	if (fast->tnt == PT_TNT_EMPTY)
		return kind >= ENTRY_RETURN && !tip_is_watched(fast, walker) &&
		       follow_tip(fast, walker);
	/* With bits left the TIP was deferred, and is yet to be checked for. */
	return kind == ENTRY_INDIRECT && fast->out < fast->out_limit && fast->next < fast->limit &&
	       pt_is_tip(*fast->next) && !tip_is_watched(fast, walker) && follow_tip(fast, walker);
}

static ALWAYS_INLINE bool follow_packets(struct fast_path *fast, struct pt_walker *walker)
{
	run_packets(fast, walker);
	return !has_packet(fast) || clear_the_way(fast, walker);
}

static ALWAYS_INLINE void update_flow(const struct fast_path *fast, struct flow_writer *flow)
{
	flow->block = graph_block(flow->graph, entry_block_id(fast->place));
	flow->instructions = fast->instructions;
	flow->batch->steps.count = fast->out - flow->batch->steps.items;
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
		pt_report_refuted_time(walker);
	} else {
		return 0;
	}
	if (is_reading)
		pt_report_clock_reading(walker);
	walker->after_cyc = is_cyc;
	return size;
}

/* Whether the packet at hand is the one that the entry ahead needs. */
static ALWAYS_INLINE bool packet_fits(const struct fast_path *fast, const struct pt_walker *walker)
{
	enum entry_kind kind = entry_kind(entry_ahead(fast));

	if (fast->tnt == PT_TNT_EMPTY)
		return kind >= ENTRY_RETURN && !tip_is_watched(fast, walker);
	return kind == ENTRY_CONDITIONAL || (kind == ENTRY_RETURN && return_place(fast, walker));
}

/* The time belongs to the last instruction of the entry ahead, which must be taken next. */
static ALWAYS_INLINE void report_time_ahead(struct fast_path *fast, struct pt_walker *walker)
{
	const struct cache_entry *entry = entry_ahead(fast);
	struct flow_writer *flow = &walker->flow;
	struct pt_timing *timing = &walker->timing;
	size_t position = fast->out + entry->jump_count - flow->batch->steps.items;
	uint64_t now = walker->clock.now;
	bool is_new = timing->is_stale && now != timing->reported;

	if (fast->step_times && is_new && now > MAX(timing->reported, flow->batch->times.base) &&
	    now < end_of_step_times(walker)) {
		fast->step_times[position] = now - flow->batch->times.base;
		timing->reported = now;
		timing->reported_at = timing->read_at;
		timing->is_stale = false;
		return;
	}

	flow->batch->steps.count = position;
	flow->instructions =
		fast->instructions + entry->instructions - entry->last_block_instructions;
	flow->ran = entry->last_block_instructions - 1;
	pt_report_time(walker);
	flow->ran = 0;
	if (is_new && walker->clock.has_seen_cyc && walker->setup->timed &&
	    !walker->setup->inputs.options.clock_marks)
		fast->step_times = flow_step_times(flow, now);
}

/* Takes timing packets, and follows the packet that they stamp. False if that needs care. */
static ALWAYS_INLINE bool follow_clock(struct fast_path *fast, struct pt_walker *walker)
{
	struct flow_writer *flow = &walker->flow;
	const uint8_t *start = fast->next;

	update_flow(fast, flow);
	if (walker->setup->inputs.options.cycle_marks || flow_batch_is_full(flow))
		return false;
	for (unsigned size; fast->next < fast->limit && (size = read_timing(walker, fast->next));)
		fast->next += size;
	if (fast->next == start || !find_packet(fast))
		return false;
	walker->after_cyc = false;

	/* The sideband can change the code that lies ahead. */
	if (!reach_decisive_entry(fast, walker) || !packet_fits(fast, walker) ||
	    (walker->setup->timed && walker->clock.now >= walker->timing.next_record))
		return false;
	report_time_ahead(fast, walker);
	if (fast->tnt == PT_TNT_EMPTY ? !follow_tip(fast, walker)
				      : !follow_bits(fast, walker) && !clear_the_way(fast, walker))
		return false;
	if (fast->step_times)
		run_timed_packets(fast, walker);
	return true;
}

/* Takes any padding and an IP packet of this kind. Gives its address, or 0 for anything else. */
static ALWAYS_INLINE uint64_t read_ip(struct fast_path *fast, uint8_t kind, uint64_t last_ip)
{
	while (fast->next < fast->limit && !*fast->next)
		fast->next += count_padding(fast->next);
	if (fast->next >= fast->limit || !pt_has_address(*fast->next, kind))
		return 0;

	const uint8_t *packet = fast->next;
	fast->next += 1 + pt_ip_size(*packet >> 5);
	return pt_expand_ip(*packet >> 5, load_le(packet + 1, 8), last_ip);
}

/* Whether the next entry ends in a branch that can go anywhere, and no jump of it goes there. */
static bool only_its_end_leads_to(struct fast_path *fast, const struct graph *graph,
				  uint64_t address)
{
	const struct cache_entry *entry = entry_ahead(fast);

	if (entry_kind(entry) == ENTRY_UNPLANNED)
		block_cache_plan(fast->table, graph, fast->place);
	if (entry_kind(entry) < ENTRY_RETURN)
		return false;
	for (unsigned i = 0; i < entry->jump_count; i++)
		if (graph_block(graph, step_block_id(entry->jumps[i]))->address == address)
			return false;
	return true;
}

static ALWAYS_INLINE bool read_pause(struct fast_path *fast, uint64_t last_ip,
				     struct pt_pause *pause)
{
	pause->left_for = read_ip(fast, PT_TIP_PGD_HEADER, last_ip);
	pause->resumed_at = pause->left_for ? read_ip(fast, PT_TIP_PGE_HEADER, pause->left_for) : 0;
	return pause->resumed_at;
}

/* If a pause is next, takes its packets and goes on to the block whose branch begins it. */
static bool reach_pause(struct fast_path *fast, struct pt_walker *walker, struct pt_pause *pause)
{
	const uint8_t *start = fast->next;
	const struct cache_entry *entry = entry_ahead(fast);

	if (fast->tnt != PT_TNT_EMPTY || fast->out >= fast->out_limit ||
	    !read_pause(fast, walker->last_ip, pause) ||
	    !only_its_end_leads_to(fast, walker->flow.graph, pause->left_for)) {
		fast->next = start;
		return false;
	}
	run_up(fast, walker, entry);
	fast->instructions -= entry->last_block_instructions;
	if (entry->jump_count)
		fast->place = entry_place(fast->out[-1]);
	return true;
}

/* `first` is the first step that the fast path wrote, by which it left `origin`. */
static void hand_back(const struct fast_path *fast, struct pt_walker *walker, const step_t *first,
		      const struct block *origin)
{
	struct flow_writer *flow = &walker->flow;

	if (fast->out > first + 1)
		walker->last_flags =
			block_flags(graph_block(flow->graph, step_block_id(fast->out[-2])));
	else if (fast->out > first)
		walker->last_flags = block_flags(origin);
	walker->cursor.next = fast->next;
	walker->tnt = fast->tnt;
	walker->returns.vacant = fast->vacant;
	walker->returns.entries[fast->vacant] = 0;
	update_flow(fast, flow);
}

bool pt_fast_path(struct pt_walker *walker)
{
	struct flow_writer *flow = &walker->flow;
	struct pt_cursor *cursor = &walker->cursor;
	if (cursor->end - cursor->next <= PT_PEEK_SIZE)
		return false;
	struct block_cache *table = block_cache_cover(walker->setup->block_cache, flow->graph);
	if (!table) {
		flow->graph->out_of_memory = true;
		return false;
	}

	step_t *steps = flow->batch->steps.items, *first = steps + flow->batch->steps.count;
	const struct block *origin = flow->block;
	struct fast_path fast = {
		.next = cursor->next,
		.limit = cursor->end - PT_PEEK_SIZE,
		.tnt = walker->tnt,
		.table = table,
		.entries = table->entries,
		.place = entry_place(step_to(flow->block, false)),
		.vacant = walker->returns.vacant,
		.compresses_returns = walker->clock.config->return_compression,
		.out = first,
		.out_limit = steps + MIN(walker->flow.full_steps, BATCH_STEPS),
		.instructions = flow->instructions,
	};

	while (has_packet(&fast) ? follow_packets(&fast, walker) : follow_clock(&fast, walker))
		;

	struct pt_pause pause;
	bool pauses = reach_pause(&fast, walker, &pause);
	hand_back(&fast, walker, first, origin);
	if (pauses)
		pt_take_pause(walker, pause);
	return pauses;
}
