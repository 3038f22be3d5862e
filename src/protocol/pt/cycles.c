#include "protocol/pt/cycles.h"

static void derive_from_time(struct pt_cycles *cycles, const struct pt_clock *clock, bool enabled)
{
	cycles->exact = cycles->is_stale = true;
	if (!enabled || clock->now <= cycles->base_ticks || !clock->config->nominal_ratio)
		return;

	double rate = cycles->bus_ratio / (double)clock->config->nominal_ratio;
	double total = (double)(clock->now - cycles->base_ticks) * rate + (double)cycles->base;
	if (total < 0x1p64)
		cycles->total = MAX(cycles->total, (uint64_t)total);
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
		derive_from_time(cycles, clock, enabled);
	}
}
