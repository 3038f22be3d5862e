/*
 * Counts the core's cycles while the trace is on. CYC packets give them outright. In a trace
 * without any, they are the time between MTC packets at the frequency that CBR gives.
 */
#pragma once

#include "protocol/pt/clock.h"

struct pt_cycles {
	uint64_t total;
	/* There has been a CYC. */
	bool counted;
	/* The total holds at the packet that comes next. */
	bool exact;
	/* The flow has yet to be told. */
	bool is_stale;

	/* Without CYC: the total at a known time, and the rate since. */
	uint64_t base, base_ticks;
	uint8_t bus_ratio;
};

/* Takes a timing packet after the clock has. */
void pt_cycles_update(struct pt_cycles *cycles, const struct pt_clock *clock,
		      const struct pt_packet *packet, bool enabled, bool in_status);

/* The time up to now does not count. */
static inline void pt_cycles_resume(struct pt_cycles *cycles, const struct pt_clock *clock)
{
	cycles->base = cycles->total;
	cycles->base_ticks = clock->now;
}
