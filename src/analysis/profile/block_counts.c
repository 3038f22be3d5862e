#include "analysis/profile/block_counts.h"

#include "decode/cursor.h"

struct block_count {
	/* To its end, and of those the ones that took its branch. */
	uint64_t runs, taken;
	/* By instruction: the runs that stopped after it. NULL while there are none. */
	uint64_t *stops;
	struct branch_target *targets;
	uint64_t amount;
	/* Its instructions since the last reading. */
	uint64_t unpriced;
};

struct counter {
	struct block_counts *counts;
	struct cursor cursor;
	/* Whether the trace's readings are shared out. Emulated time needs none. */
	bool prices;
	/* The blocks with instructions since the last reading, and the count of those. */
	VECTOR(uint32_t) unpriced;
	uint64_t unpriced_instructions;
	/* It is valid while the trace is on. */
	uint64_t reading;
	bool has_reading, out_of_memory;
};

static void run_part(struct counter *counter, const struct block *block, unsigned instructions)
{
	struct block_count *count = &counter->counts->blocks.items[block->id];

	if (!instructions)
		return;
	if (!count->unpriced)
		counter->out_of_memory |= !vector_push(&counter->unpriced, block->id);
	count->unpriced += instructions;
	counter->unpriced_instructions += instructions;
}

static void price(struct counter *counter, uint64_t amount)
{
	double each =
		(double)amount * AMOUNT_PARTS / (double)MAX(counter->unpriced_instructions, 1);

	vector_for_each(id, &counter->unpriced) {
		struct block_count *count = &counter->counts->blocks.items[*id];
		count->amount += (uint64_t)MIN(each * (double)count->unpriced + 0.5, 0x1p62);
		count->unpriced = 0;
	}
	counter->unpriced.count = counter->unpriced_instructions = 0;
}

/* The clock can be read twice with nothing run between, and what follows then pays for both. */
static void take_reading(struct counter *counter, uint64_t reading, bool is_on)
{
	if (counter->has_reading && reading <= counter->reading)
		return;
	if (counter->has_reading && is_on && !counter->unpriced.count)
		return;
	price(counter, counter->has_reading ? reading - counter->reading : 0);
	counter->reading = reading;
	counter->has_reading = true;
}

static void count_target(struct counter *counter, const struct block *from, uint32_t to)
{
	struct block_counts *counts = counter->counts;
	struct branch_target **first = &counts->blocks.items[from->id].targets;
	struct branch_target *target = *first;

	if (!target || target->block->id != to)
		target = table_get(&counts->targets, from->id, to);
	if (!target) {
		target = arena_alloc(&counts->arena, sizeof(*target));
		if (!target || !table_put(&counts->targets, from->id, to, target)) {
			counter->out_of_memory = true;
			return;
		}
		*target = (struct branch_target){graph_block(counts->graph, to), 0, *first};
		*first = target;
	}
	target->count++;
}

static bool has_targets(const struct counter *counter, const struct block *block)
{
	return counter->counts->keeps_targets &&
	       (block->kind == INSN_INDIRECT_JUMP || block->kind == INSN_INDIRECT_CALL);
}

static void count_steps(struct counter *counter)
{
	struct cursor *cursor = &counter->cursor;
	struct block_count *blocks = counter->counts->blocks.items;
	bool looks_closer = counter->prices || counter->counts->keeps_targets;
	uint32_t id = cursor->block->id;
	unsigned ran = cursor->ran;

	for (const step_t *step = cursor->steps; step < cursor->steps_end;
	     id = step_block_id(*step++)) {
		blocks[id].runs++;
		blocks[id].taken += step_is_taken(*step);
		if (!looks_closer)
			continue;

		const struct block *block = graph_block(cursor->graph, id);
		if (counter->prices)
			run_part(counter, block, block->instructions - ran);
		if (has_targets(counter, block) && step_is_taken(*step))
			count_target(counter, block, step_block_id(*step));
		ran = 0;
	}
	cursor_pass_steps(cursor, cursor_step_count(cursor));
}

static void count_stop(struct counter *counter, const struct block *block, unsigned ran)
{
	uint64_t **stops = &counter->counts->blocks.items[block->id].stops;

	if (!*stops)
		*stops =
			arena_alloc(&counter->counts->arena, block->instructions * sizeof(**stops));
	if (*stops)
		(*stops)[ran - 1]++;
	counter->out_of_memory |= !*stops;
}

static void count_leaving(struct counter *counter, const struct block *block,
			  const struct mark *mark)
{
	count_stop(counter, block, mark->ran);
	if (mark->kind != MARK_BRANCH || mark->ran < block->instructions ||
	    (mark->flags & BRANCH_ASYNC) || mark->subkind == BRANCH_BY_EXCEPTION)
		return;
	counter->counts->blocks.items[block->id].taken++;
	if (has_targets(counter, block) && mark->to)
		count_target(counter, block, mark->block);
}

static bool stops_the_clock(const struct mark *mark)
{
	if (mark->kind == MARK_BRANCH)
		return mark->flags & (BRANCH_TRACE_BEGIN | BRANCH_TRACE_END);
	return mark->kind == MARK_FAULT || mark->kind == MARK_GAP ||
	       mark->kind == MARK_CLOCK_BREAK || (mark->kind == MARK_MOVE && !mark->block);
}

static void count_mark(struct counter *counter)
{
	struct cursor *cursor = &counter->cursor;
	const struct mark *mark = cursor->mark;

	if (counter->prices && mark->ran > cursor->ran)
		run_part(counter, cursor->block, mark->ran - cursor->ran);
	if (mark->ran && mark_leaves_block(mark))
		count_leaving(counter, cursor->block, mark);
	cursor_pass_mark(cursor);
	if (!counter->prices)
		return;

	bool counts_cycles = counter->counts->weight == WEIGHT_CYCLES;
	if (counts_cycles ? mark->kind == MARK_CYCLES : mark_has_time(mark))
		take_reading(counter, counts_cycles ? mark->payload : cursor->time.ns,
			     cursor->block->address);
	/* Cycles are counted only while the trace is on, but also in flow that is left out. */
	if (counts_cycles ? cursor->clip && mark->kind == MARK_MOVE && !mark->block
			  : stops_the_clock(mark)) {
		price(counter, 0);
		counter->reading = cursor->time.ns;
		counter->has_reading =
			cursor->time.ns && (mark->flags & BRANCH_TRACE_BEGIN) && !cursor->is_sparse;
	}
}

static struct hwt_error *count_stream(struct counter *counter, struct session *session,
				      size_t stream)
{
	struct cursor *cursor = &counter->cursor;

	cursor_open(cursor, session, stream);
	cursor->takes_step_times = !counter->prices || counter->counts->weight == WEIGHT_CYCLES;
	counter->has_reading = counter->counts->weight == WEIGHT_CYCLES && !cursor->clip;
	counter->reading = 0;
	while (!counter->out_of_memory && cursor_fill(cursor)) {
		counter->out_of_memory = !vector_extend_to(&counter->counts->blocks,
							   graph_block_count(session->graph));
		for (enum cursor_item item;
		     !counter->out_of_memory && (item = cursor_peek(cursor));)
			(item == CURSOR_STEPS ? count_steps : count_mark)(counter);
	}
	if (!counter->out_of_memory && cursor->ran)
		count_stop(counter, cursor->block, cursor->ran);
	price(counter, 0);
	return cursor_close(cursor);
}

static bool add_up(void *context, const struct counted_instruction *instruction)
{
	struct block_counts *counts = context;

	counts->instructions += instruction->runs;
	counts->amount += instruction->amount;
	return true;
}

struct hwt_error *block_counts_gather(struct block_counts *counts, struct session *session)
{
	bool is_modelled =
		counts->weight == WEIGHT_TIME && recording_is_emulated(session->recording);
	struct counter counter = {.counts = counts,
				  .prices = counts->weight != WEIGHT_INSTRUCTIONS && !is_modelled};
	struct hwt_error *error = NULL;

	counts->graph = session->graph;
	counts->is_modelled = is_modelled;
	for (size_t stream = 0; !error && stream < session->decoder->stream_count; stream++)
		error = count_stream(&counter, session, stream);
	vector_free(&counter.unpriced);
	if (error || counter.out_of_memory)
		return error ? error : error_no_memory();

	block_counts_visit(counts, add_up, counts);
	return counts->weight == WEIGHT_CYCLES && counts->instructions && !counts->amount
		       ? weight_lacks_cycles()
		       : NULL;
}

static bool visit_block(const struct block_counts *counts, const struct block *block,
			const struct block_count *count, instruction_visitor *visit, void *context)
{
	struct counted_instruction each = {
		.block = block, .address = block_end(block), .runs = count->runs};
	uint64_t instructions = count->runs * block->instructions;

	for (unsigned i = 0; count->stops && i < block->instructions; i++)
		instructions += count->stops[i] * (i + 1);

	double pace =
		counts->is_modelled ? AMOUNT_PARTS : (double)count->amount / (double)instructions;
	for (unsigned i = block->instructions; i--;) {
		each.size = block->sizes[i];
		each.address -= each.size;
		each.runs += count->stops ? count->stops[i] : 0;
		each.amount = (uint64_t)(pace * (double)each.runs + 0.5);
		each.is_last = i + 1 == block->instructions;
		each.taken = each.is_last ? count->taken : 0;
		each.targets = each.is_last ? count->targets : NULL;
		if (each.runs && !visit(context, &each))
			return false;
	}
	return true;
}

bool block_counts_visit(const struct block_counts *counts, instruction_visitor *visit,
			void *context)
{
	for (size_t id = 0; id < counts->blocks.count; id++) {
		const struct block_count *count = &counts->blocks.items[id];
		if ((count->runs || count->stops) &&
		    !visit_block(counts, graph_block(counts->graph, id), count, visit, context))
			return false;
	}
	return true;
}

void block_counts_free(struct block_counts *counts)
{
	vector_free(&counts->blocks);
	table_free(&counts->targets);
	arena_free(&counts->arena);
}
