/*
 * Keeps the hot loops (hot_loop.h) going. It plans the entries that they meet, looks up new
 * targets, and takes the timing packets and the pauses between the branches. All else it leaves
 * undone, for the careful code to find.
 */
#include "protocol/pt/hot_loop.h"

/* With no bits left: loads the next TNT, or stays before a TIP. False if neither is next. */
static ALWAYS_INLINE bool find_packet(struct fast_path *fast)
{
	if (unlikely(fast->out >= fast->out_limit))
		return false;
	fast->next = skip_padding(fast->next, fast->limit);
	if (unlikely(fast->next >= fast->limit))
		return false;

	uint8_t header = *fast->next;
	if ((header & 1) || header <= 2)
		return pt_is_tip(header);
	fast->tnt = pt_tnt_bits(header);
	fast->next++;
	return true;
}

static ALWAYS_INLINE uint64_t tip_address(const struct fast_path *fast,
					  const struct pt_walker *walker)
{
	return pt_expand_ip(*fast->next >> 5, load_le(fast->next + 1, 8), walker->last_ip);
}

/* The time up to which nothing has to be done but to note it beside its step. */
static ALWAYS_INLINE uint64_t end_of_step_times(const struct pt_walker *walker)
{
	return MIN(walker->timing.next_record, walker->flow.batch->times.base + UINT32_MAX);
}

/* Does for each reading what pt_clock_take_cyc() and pt_report_time() would have done. */
static ALWAYS_INLINE void time_readings(struct pt_walker *walker, const struct readings *readings)
{
	const struct reading *last = &readings->items[readings->count - 1];
	const step_t *steps = walker->flow.batch->steps.items;
	struct step_times times = walker->flow.batch->times;
	struct pt_timing *timing = &walker->timing;
	struct pt_clock *clock = &walker->clock;
	double rate = pt_clock_rate(clock), base = (double)(int64_t)clock->cycle_base;
	uint64_t now = clock->now, reported = timing->reported;

	for (const struct reading *reading = readings->items; reading <= last; reading++) {
		uint64_t ticks = (int64_t)(base + (double)(int64_t)reading->cycles * rate);

		now = MAX(now, ticks);
		times.offsets[reading->step - steps] = now != reported ? now - times.base : 0;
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

	pt_run_counted_packets(fast, walker, &readings, most_cycles_at(walker, rate));
	if (readings.count)
		time_readings(walker, &readings);
	while (take_usual_mtc(fast, walker)) {
		pt_run_counted_packets(fast, walker, &readings,
				       most_cycles_at(walker, pt_clock_slowest_rate(clock)));
		walker->cursor.next = fast->next;
		pt_clock_calibrate(clock, &walker->cursor,
				   readings.count ? readings.items[readings.count - 1].cycles : 0,
				   readings.count);
		if (readings.count)
			time_readings(walker, &readings);
	}
}

/* Goes on until the entry ahead is planned, and ends in a branch that the trace decides. */
static ALWAYS_INLINE bool reach_decisive_entry(struct fast_path *fast, struct pt_walker *walker)
{
	for (enum entry_kind kind; (kind = entry_kind(entry_ahead(fast))) < ENTRY_CONDITIONAL;)
		if (kind == ENTRY_UNPLANNED
			    ? !block_cache_plan(fast->table, walker->flow.graph, fast->place)
			    : !pass_jumps(fast, walker))
			return false;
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
	step_t step = graph_target(flow->graph, flow->space, address, walker->mode.isa)->step;

	fast->next += 1 + pt_ip_size(*fast->next >> 5);
	walker->last_ip = address;
	run_through(fast, walker, entry_ahead(fast), step);
	fast->place = entry_place(step);
	return fast->place < fast->table->end;
}

/* Deals with whatever stopped pt_run_packets(). False if that needs the careful code. */
static bool clear_the_way(struct fast_path *fast, struct pt_walker *walker)
{
	enum entry_kind kind = entry_kind(entry_ahead(fast));
	if (kind < ENTRY_CONDITIONAL)
		return reach_decisive_entry(fast, walker);
	if (fast->tnt == PT_TNT_EMPTY)
		return kind >= ENTRY_RETURN && !tip_is_watched(fast, walker) &&
		       follow_tip(fast, walker);
	return meets_deferred_tip(fast) && !tip_is_watched(fast, walker) &&
	       follow_tip(fast, walker);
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
	return kind == ENTRY_CONDITIONAL || (kind == ENTRY_RETURN && return_step(fast, walker));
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

	uint32_t last = entry->jump_count ? step_block_id(entry->jumps[entry->jump_count - 1])
					  : entry_block_id(fast->place);
	unsigned instructions = graph_block(flow->graph, last)->instructions;
	flow->batch->steps.count = position;
	flow->instructions = fast->instructions + entry->instructions - instructions;
	flow->ran = instructions - 1;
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
	if (fast->tnt != PT_TNT_EMPTY)
		pt_run_bits(fast, walker);
	else if (!follow_tip(fast, walker))
		return false;
	if (fast->tnt != PT_TNT_EMPTY && !clear_the_way(fast, walker))
		return false;
	if (fast->step_times)
		run_timed_packets(fast, walker);
	return true;
}

/* Goes on from where the flow is. */
static ALWAYS_INLINE void take_over(struct fast_path *fast, const struct pt_walker *walker)
{
	const struct flow_writer *flow = &walker->flow;

	fast->place = entry_place(step_to(flow->block, false));
	fast->instructions = flow->instructions;
	fast->step_times = NULL;
	fast->first = fast->out;
	fast->origin = flow->block;
	fast->most_marks = pt_pauses_are_plain(walker)
				   ? MIN(flow->batch->marks.capacity, flow->full_marks)
				   : 0;
}

/* Takes a pause that pt_run_packets() could not. False if the fast path ends, before it or after.
 */
static ALWAYS_INLINE bool follow_pause(struct fast_path *fast, struct pt_walker *walker)
{
	struct flow_writer *flow = &walker->flow;
	const struct cache_entry *entry = entry_ahead(fast);
	struct pt_pause pause;
	const uint8_t *end = pt_read_pause(fast, walker->last_ip, &pause);
	if (!end || fast->out >= fast->out_limit)
		return false;
	if (entry_kind(entry) == ENTRY_UNPLANNED)
		block_cache_plan(fast->table, flow->graph, fast->place);

	enum entry_kind kind = entry_kind(entry);
	const struct block *block = kind == ENTRY_UNDECIDED || kind >= ENTRY_RETURN
					    ? block_after_jumps(fast, flow->graph, pause.left_for)
					    : NULL;
	if (!block || kind == ENTRY_UNDECIDED)
		return block && pass_jumps(fast, walker);

	run_up(fast, walker, entry);
	fast->instructions -= block->instructions;
	fast->place = entry_place(step_to(block, false));
	update_flow(fast, flow);
	walker->cursor.next = fast->next = end;
	pt_take_pause(walker, pause);
	take_over(fast, walker);
	return fast->place < fast->table->end && !flow_batch_is_full(flow);
}

static ALWAYS_INLINE bool follow_next(struct fast_path *fast, struct pt_walker *walker)
{
	pt_run_packets(fast, walker);
	if (fast->tnt != PT_TNT_EMPTY || find_packet(fast))
		return clear_the_way(fast, walker);
	if (fast->next < fast->limit && (*fast->next & PT_IP_HEADER_MASK) == PT_TIP_PGD_HEADER)
		return follow_pause(fast, walker);
	return follow_clock(fast, walker);
}

static void hand_back(const struct fast_path *fast, struct pt_walker *walker)
{
	struct flow_writer *flow = &walker->flow;

	if (fast->out > fast->first + 1)
		walker->last_flags =
			block_flags(graph_block(flow->graph, step_block_id(fast->out[-2])));
	else if (fast->out > fast->first)
		walker->last_flags = block_flags(fast->origin);
	walker->cursor.next = fast->next;
	walker->tnt = fast->tnt;
	walker->returns.vacant = fast->vacant;
	walker->returns.entries[fast->vacant] = 0;
	update_flow(fast, flow);
}

void pt_fast_path(struct pt_walker *walker)
{
	struct flow_writer *flow = &walker->flow;
	struct pt_cursor *cursor = &walker->cursor;
	if (cursor->end - cursor->next <= PT_PEEK_SIZE)
		return;
	struct block_cache *table = block_cache_cover(walker->setup->block_cache, flow->graph);
	if (!table) {
		flow->graph->out_of_memory = true;
		return;
	}

	step_t *steps = flow->batch->steps.items;
	struct fast_path fast = {
		.next = cursor->next,
		.limit = cursor->end - PT_PEEK_SIZE,
		.tnt = walker->tnt,
		.table = table,
		.entries = table->entries,
		.vacant = walker->returns.vacant,
		.compresses_returns = walker->clock.config->return_compression,
		.out = steps + flow->batch->steps.count,
		.out_limit = steps + MIN(walker->flow.full_steps, BATCH_STEPS),
	};

	take_over(&fast, walker);
	while (follow_next(&fast, walker))
		;
	hand_back(&fast, walker);
}
