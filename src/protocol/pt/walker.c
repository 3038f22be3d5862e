#include "protocol/pt/walker.h"

#include <inttypes.h>

#include "protocol/pt/dump.h"

static bool is_timing(enum pt_packet_type type)
{
	return type >= PT_TSC && type <= PT_CBR;
}

static bool is_bad(const struct pt_walker *walker, enum pt_packet_type type)
{
	return type == PT_BAD || type == PT_CUT ||
	       (type == PT_CORRUPT_TMA && !(walker->setup->errata & PT_SKZ84));
}

static void take_timing(struct pt_walker *walker, const struct pt_packet *packet, bool after_cyc)
{
	if (pt_clock_update(&walker->clock, packet, after_cyc, &walker->cursor))
		pt_report_clock_reading(walker);
	if (packet->type == PT_TSC && unlikely(walker->clock.tsc_is_refuted) &&
	    walker->setup->timed)
		flow_loss(&walker->flow, LOSS_BAD_TIME);

	if (unlikely(walker->setup->inputs.options.cycle_marks))
		pt_cycles_update(&walker->cycles, &walker->clock, packet, walker->enabled,
				 walker->state == PT_IN_STATUS);

	/* In any other state a report is near, and the new frequency goes with that. */
	if (packet->type == PT_CBR && walker->state == PT_IN_FLOW && !walker->events.kinds &&
	    walker->clock.bus_ratio != walker->reported_bus_ratio)
		pt_report_events(walker, pt_ip(walker), 0);
}

static void take_overflow(struct pt_walker *walker)
{
	/* With tracing off, a sleep has no place in the code that the overflow could have taken. */
	if (!walker->enabled && pt_has_event(walker, EVENT_MWAIT))
		pt_report_events(walker, pt_ip(walker), 0);
	pt_report_clock_reading(walker);
	pt_report_fault(walker, FAULT_OVERFLOW);
}

/* SKD007: what looks like a CYC's last byte and another CYC, which cannot be, is an OVF. */
static bool is_cut_by_overflow(const struct pt_walker *walker, const struct pt_packet *packet)
{
	const struct pt_cursor *cursor = &walker->cursor;

	return (walker->setup->errata & PT_SKD007) && packet->type == PT_CYC && packet->size > 1 &&
	       cursor->next < cursor->end && cursor->next[-1] == 0x02 && cursor->next[0] == 0xf3;
}

static void log_packet(const struct pt_walker *walker, const struct pt_packet *packet)
{
	FILE *log = walker->setup->inputs.log;

	fprintf(log, "%08" PRIx64 ": ", pt_cursor_stream_offset(&walker->cursor) - packet->size);
	pt_dump_packet(packet, log);
}

static void take_packet(struct pt_walker *walker, const struct pt_packet *packet)
{
	bool after_cyc = walker->after_cyc;
	walker->after_cyc = packet->type == PT_CYC;
	if (unlikely(walker->setup->inputs.log))
		log_packet(walker, packet);

	/* With a threshold some packets get no CYC, so a count holds only for the very next. */
	if (!after_cyc && walker->state == PT_IN_FLOW && walker->clock.config->cyc &&
	    walker->clock.config->cyc_threshold)
		walker->cycles.exact = false;
	if (packet->type == PT_TIP_PGE)
		pt_cycles_resume(&walker->cycles, &walker->clock);

	if (unlikely(is_cut_by_overflow(walker, packet)))
		walker->cursor.next--;
	else if (packet->type == PT_CUT && walker->setup->inputs.recording->is_partial)
		return;
	else if (is_bad(walker, packet->type))
		pt_report_fault(walker, FAULT_BAD_PACKET);
	else if (is_timing(packet->type))
		take_timing(walker, packet, after_cyc);
	else if (packet->type == PT_OVF)
		take_overflow(walker);
	else
		pt_take_by_state(walker, packet);
}

static void end_segment(struct pt_walker *walker)
{
	if (!pt_cursor_next_segment(&walker->cursor)) {
		walker->state = PT_FINISHED;
		return;
	}
	if (!walker->cursor.segment->continues) {
		walker->state = PT_SEEKING_PSB;
		pt_clock_forget(&walker->clock);
		flow_mark(&walker->flow, MARK_GAP);
	}
	pt_report_segment_start(walker);
}

static bool find_psb(struct pt_walker *walker)
{
	walker->tnt = PT_TNT_EMPTY;
	walker->enabled = walker->overflowed = false;
	pt_drop_events(walker);
	pt_relocate(walker, 0);
	return pt_cursor_seek_psb(&walker->cursor);
}

static void read_packet(struct pt_walker *walker)
{
	const struct pt_segment *segment = walker->cursor.segment;
	struct pt_packet packet;

	if (unlikely(walker->setup->quick > 1) && walker->state == PT_IN_FLOW)
		pt_cursor_seek_psb(&walker->cursor);
	walker->in_pebs_record = walker->cursor.item_size;
	if ((walker->state != PT_SEEKING_PSB || find_psb(walker)) &&
	    pt_cursor_read(&walker->cursor, &packet)) {
		take_packet(walker, &packet);
		if (unlikely(walker->cursor.segment != segment))
			pt_report_stretch(walker);
	} else {
		end_segment(walker);
	}
}

/* Whether a branch packet would now mean a branch and nothing else. */
static bool is_steady(const struct pt_walker *walker)
{
	return walker->state == PT_IN_FLOW && !walker->timing.is_stale && walker->enabled &&
	       !walker->after_cyc && !walker->events.kinds && !walker->cursor.item_size &&
	       !walker->cycles.is_stale && !walker->setup->quick && !walker->setup->inputs.log &&
	       !pt_mode_changes(walker);
}

void pt_walker_init(struct pt_walker *walker, const struct pt_setup *setup,
		    const struct trace_queue *queue, const pt_segments_t *segments)
{
	*walker = (struct pt_walker){
		.setup = setup,
		.queue = queue,
		.state = segments->count ? PT_SEEKING_PSB : PT_FINISHED,
		.tnt = PT_TNT_EMPTY,
		.clock.config = pt_recorded_config(setup->inputs.recording),
		.reported_bus_ratio = -1,
	};
	flow_writer_init(&walker->flow, setup->inputs.graph);

	if (segments->count)
		pt_cursor_init(&walker->cursor, segments);
}

struct hwt_error *pt_walk(struct pt_walker *walker, struct batch *batch)
{
	struct flow_writer *flow = &walker->flow;
	if (!flow_begin_batch(flow, batch))
		return error_no_memory();
	flow_make_room_for(flow, walker->setup->inputs.recording->queues.count);

	if (walker->state != PT_FINISHED && !flow->context.task.comm) {
		pt_report_stream_start(walker);
		pt_report_segment_start(walker);
	}
	while (walker->state != PT_FINISHED && !flow_batch_is_full(flow) &&
	       !flow->graph->out_of_memory) {
		if (is_steady(walker) && pt_fast_path(walker))
			continue;
		if (walker->tnt != PT_TNT_EMPTY && walker->state == PT_IN_FLOW)
			pt_follow_bit(walker);
		else if (unlikely(walker->setup->inputs.log) && !flow_batch_is_empty(flow))
			break;
		else
			read_packet(walker);
	}
	return flow_end_batch(flow);
}
