#include "protocol/pt/cycles.h"

#include "protocol/pt/config.h"

/* MTC packets make no flow, so nothing else bounds how many a chunk holds. */
enum {
	MOST_ENTRIES = TUNED(1 << 16, 1 << 6)
};

static void apply(struct pt_cycles *cycles, const struct pt_config *config,
		  struct pt_cycle_entry entry)
{
	if (entry.resumes) {
		cycles->base = cycles->total;
		cycles->base_ticks = entry.ticks;
		return;
	}
	if (entry.ticks <= cycles->base_ticks || !config->nominal_ratio)
		return;

	double rate = entry.bus_ratio / (double)config->nominal_ratio;
	double total = (double)(entry.ticks - cycles->base_ticks) * rate + (double)cycles->base;
	if (total < 0x1p64)
		cycles->total = MAX(cycles->total, (uint64_t)total);
}

static void take_time(struct pt_cycles *cycles, const struct pt_clock *clock, bool resumes)
{
	struct pt_cycle_entry entry = {clock->now, cycles->bus_ratio, resumes};

	if (!cycles->keeps_journal)
		apply(cycles, clock->config, entry);
	else if (cycles->journal.count == MOST_ENTRIES || !vector_push(&cycles->journal, entry))
		cycles->journal_has_gaps = true;
}

void pt_cycles_resume(struct pt_cycles *cycles, const struct pt_clock *clock)
{
	if (!cycles->counted)
		take_time(cycles, clock, true);
}

void pt_cycles_update(struct pt_cycles *cycles, const struct pt_clock *clock,
		      const struct pt_packet *packet, bool enabled, bool in_status)
{
	if (packet->type == PT_CYC) {
		cycles->counted = cycles->exact = cycles->is_stale = true;
		cycles->total += enabled ? packet->payload : 0;
	} else if (cycles->counted) {
		return;
	} else if (packet->type == PT_CBR && clock->bus_ratio != cycles->bus_ratio) {
		cycles->bus_ratio = clock->bus_ratio;
		if (enabled)
			pt_cycles_resume(cycles, clock);
	} else if (packet->type == PT_TMA && enabled && !in_status) {
		/* Outside a status it follows a sleep. */
		pt_cycles_resume(cycles, clock);
	} else if ((packet->type == PT_TMA || packet->type == PT_MTC) && clock->crystal.aligned) {
		cycles->exact = cycles->is_stale = true;
		if (enabled)
			take_time(cycles, clock, false);
	}
}

void pt_cycles_restart(struct pt_cycles *cycles)
{
	cycles->total = 0;
	cycles->keeps_journal = true;
}

bool pt_cycles_carry(struct pt_cycles *cycles, const struct pt_cycles *earlier,
		     const struct pt_config *config, struct batch *const *batches, size_t count)
{
	struct pt_cycles sum = *earlier;
	size_t applied = 0;

	if (cycles->journal_has_gaps)
		return false;
	/* The journal ends at the first CYC, so the two kinds of count simply add up. */
	for (size_t i = 0; i < count; i++)
		vector_for_each(mark, &batches[i]->marks) {
			if (mark->kind != MARK_CYCLES)
				continue;
			for (; applied < mark->from; applied++)
				apply(&sum, config, cycles->journal.items[applied]);
			mark->payload += sum.total;
			mark->from = 0;
		}
	for (; applied < cycles->journal.count; applied++)
		apply(&sum, config, cycles->journal.items[applied]);

	cycles->total += sum.total;
	cycles->base = sum.base;
	cycles->base_ticks = sum.base_ticks;
	cycles->keeps_journal = false;
	pt_cycles_free(cycles);
	return true;
}

void pt_cycles_free(struct pt_cycles *cycles)
{
	vector_free(&cycles->journal);
}
